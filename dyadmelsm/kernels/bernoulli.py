"""The likelihood of binary answers with a logit link."""

from dyadmelsm.kernels.compiling import entry
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.lanes import lanes
from dyadmelsm.kernels.masses import softplus
from dyadmelsm.kernels.rows import SIGNATURE, answer, finished, predictor, predictor_backward


@entry(SIGNATURE)
def logistic(model: ModelRecord, batch: int) -> float:
    rows, result = model.rows, lanes(0.0)
    for member in range(1 + rows.paired):
        for t in range(rows.starts[batch], rows.starts[batch + 1]):
            (has, y), mu = answer(rows, t, member), predictor(rows, t, rows.mu + member)
            cumulant, p = softplus(mu)
            result += y * mu - has * cumulant
            predictor_backward(rows, t, rows.mu + member, y - has * p)
    return finished(rows, result)
