"""Opening a saved fit."""

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.api.apim import APIM
from dyadmelsm.api.fit import Fit
from dyadmelsm.api.likelihood_fit import LikelihoodFit
from dyadmelsm.api.model import Model
from dyadmelsm.output.files import PathLike
from dyadmelsm.output.storage.fit_files import read_fit


@checks_arguments
def load(path: PathLike) -> Fit[Model] | LikelihoodFit[Model]:
    """Reads a fit that :meth:`Fit.save` wrote, in this or any earlier version. It runs no code."""
    saved = read_fit(path)
    written, results = saved.restored()
    model = APIM._restored(written, *saved.apim) if saved.apim else Model._around(written)
    fit: Fit[Model] | LikelihoodFit[Model] = (
        Fit(model, results)
        if isinstance(results, PosteriorResults)
        else LikelihoodFit(model, results)
    )
    model._pymc.saved = results.extension
    fit._saved_by = saved.version
    return fit
