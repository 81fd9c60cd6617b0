"""The ends of ordinal answers, from the thresholds, and the way back."""

import math

from dyadmelsm.kernels.compiling import kernel
from dyadmelsm.kernels.fields import ModelRecord, OutcomeRecord, RowsRecord
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import flat


@kernel
def place_thresholds(model: ModelRecord, answers: RowsRecord | OutcomeRecord, batch: int) -> None:
    """Sets each ordinal answer's ends. One threshold is 0, as the intercept stands for it."""
    starts, n = model.rows.starts, len(answers.cuts[0])
    for member in range(2):
        cuts = answers.cuts[member]
        theta, places = model.hyper.theta, answers.shape[member]
        cuts[0], cuts[answers.origin + 1], cuts[n - 1] = -math.inf, 0.0, math.inf
        for k in range(answers.origin + 2, n - 1):
            cuts[k] = cuts[k - 1] + math.exp(theta[places[k - 1]])
        for k in range(answers.origin, 0, -1):
            cuts[k] = cuts[k + 1] - math.exp(theta[places[k - 1]])
    for t in range(starts[batch], starts[batch + 1]):
        y, ends = flat(answers.y[t]), flat(answers.known[t])
        for i in range(2 * WIDTH):
            if y[i] >= 0:
                cuts, k = answers.cuts[i // WIDTH], int(y[i])
                ends[i], ends[2 * WIDTH + i] = cuts[k], cuts[k + 1]


@kernel
def thresholds_backward(
    model: ModelRecord, answers: RowsRecord | OutcomeRecord, batch: int
) -> None:
    starts, h, n = model.rows.starts, model.hyper, len(answers.cuts[0])
    cuts_bar = flat(answers.cuts)
    for k in range(2 * n):
        cuts_bar[k] = 0.0
    for t in range(starts[batch], starts[batch + 1]):
        y, ends_bar = flat(answers.y[t]), flat(answers.known[t])
        for i in range(2 * WIDTH):
            if y[i] >= 0:
                k = i // WIDTH * n + int(y[i])
                cuts_bar[k] += ends_bar[i]
                cuts_bar[k + 1] += ends_bar[2 * WIDTH + i]
    for member in range(2):
        for outermost, inwards in ((n - 2, -1), (1, 1)):
            beyond = 0.0
            for k in range(outermost, answers.origin + 1, inwards):
                beyond += cuts_bar[member * n + k]
                gap = answers.shape[member, k - 1]
                h.theta_bar[gap] -= inwards * beyond * math.exp(h.theta[gap])
