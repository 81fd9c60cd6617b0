"""Opening a saved fit."""

from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.api.fit import Fit
from dyadmelsm.api.likelihood_fit import LikelihoodFit
from dyadmelsm.api.model import Model
from dyadmelsm.output import storage
from dyadmelsm.output.likelihood_storage import load_estimate


def load(path: storage.PathLike) -> Fit[Model] | LikelihoodFit[Model]:
    """Reads a fit that :meth:`Fit.save` wrote, in this or any earlier version. It runs no code."""
    groups = storage.read_groups(path)
    model = Model._of(*storage.load_model(groups["/model"]))
    fit: Fit[Model] | LikelihoodFit[Model]
    if "/estimate" in groups:
        estimate = load_estimate(model._design, groups["/estimate"])
        fit = LikelihoodFit(model, LikelihoodResults(model._resolved, estimate))
    else:
        chains = storage.load_draws(groups, model._design)
        fit = Fit(model, PosteriorResults(model._resolved, chains))
    fit._saved_by = groups["/"].attrs["dyadmelsm_version"]
    return fit
