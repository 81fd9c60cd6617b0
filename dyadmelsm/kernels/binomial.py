"""The binomial likelihood. The first columns of `known` hold each member's trials."""

from dyadmelsm.kernels.compiling import entry
from dyadmelsm.kernels.fields import ModelRecord
from dyadmelsm.kernels.lanes import lanes
from dyadmelsm.kernels.masses import FAR, normal_mass, softplus
from dyadmelsm.kernels.rows import SIGNATURE, answer, finished, predictor, predictor_backward


@entry(SIGNATURE)
def binomial(model: ModelRecord, batch: int) -> float:
    rows, result = model.rows, lanes(0.0)
    for member in range(1 + rows.paired):
        for t in range(rows.starts[batch], rows.starts[batch + 1]):
            (has, k), mu = answer(rows, t, member), predictor(rows, t, rows.mu + member)
            n = has * rows.known[t, member]
            if rows.logistic:
                cumulant, p = softplus(mu)
                result += k * mu - n * cumulant
                by_mu = k - n * p
            else:
                success, _, rise = normal_mass(lanes(-FAR), mu)
                failure, _, fall = normal_mass(lanes(-FAR), -mu)
                result += k * success + (n - k) * failure
                by_mu = k * rise - (n - k) * fall
            predictor_backward(rows, t, rows.mu + member, by_mu)
    return finished(rows, result)
