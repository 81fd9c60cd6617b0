"""Standard errors, intervals and tests from an estimate, with Type III F tests of the terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, fdtrc, logit, stdtr, stdtrit

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import check_probability
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.summary import in_reading_order
from dyadmelsm.design.aliasing import untestable
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.estimate import Estimate, Reference
from dyadmelsm.engines.likelihood.jackknife import Jackknife
from dyadmelsm.formula.algebra import INTERCEPT, Term
from dyadmelsm.formula.coding import Column
from dyadmelsm.probability.links import inverse_link, link
from dyadmelsm.probability.parameters import with_partner


@dataclass(frozen=True, eq=False)
class Wald:
    """Tests by t and F for the mean's coefficients, by t for a jackknife's, and by z elsewhere."""

    design: Design
    estimate: Estimate
    reference: Reference
    jackknife: Jackknife | None = None  # in place of the covariance of the residuals' parameters

    def summary(self, prob: float) -> pd.DataFrame:
        values = self.estimate.values
        return parameter_tests(self.design, values, *self._errors(np.eye(len(values))), prob)

    def contrasts(self, contrasts: Sequence[Contrast], prob: float) -> pd.DataFrame:
        estimates, gradients = self._linearised(_together(contrasts))
        return sided_tests(contrasts, estimates, *self._errors(gradients), prob)

    def shares(self, function: Callable[[Floats], pd.DataFrame], prob: float) -> pd.DataFrame:
        """Quantities between 0 and 1, with delta-method intervals on the logit scale."""
        names = function(np.nan_to_num(self.estimate.values)[None]).columns.rename("name")
        estimates, gradients = self._linearised(lambda values: function(values).to_numpy())
        error = np.where(estimates > 1e-12, self._errors(gradients)[0], np.nan)
        with np.errstate(all="ignore"):
            linked = _tests(
                logit(estimates),
                error / (estimates * (1 - estimates)),
                np.full_like(estimates, np.inf),
                prob,
            )
        ends = {end: expit(linked[end]) for end in ("lower", "upper")}
        return pd.DataFrame({"estimate": estimates, "std_error": error, **ends}, names)

    def joint(self, contrasts: Sequence[Contrast]) -> pd.DataFrame:
        """The F test that all these functions of the mean's coefficients are zero."""
        check_equalities(contrasts)
        estimates, gradients = self._linearised(_together(contrasts))
        if np.delete(gradients, self.reference.places, axis=1).any():
            raise ValueError(
                "An F test takes coefficients of the mean only. To test SDs or correlations, fit "
                "the model without them and use dm.compare."
            )
        scaled = gradients[:, self.reference.places] @ self.reference.basis
        scaled /= np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
        check_independent(scaled)
        name = "; ".join(each.name for each in contrasts)
        return pd.DataFrame(self.f_test(gradients, estimates), pd.Index([name], name="name"))

    def f_test(self, weights: Floats, estimates: Floats) -> dict[str, float]:
        statistic, df = self.reference.f_test(weights[:, self.reference.places], estimates)
        size = len(weights)
        p_value = chdtrc(size, size * statistic) if np.isinf(df) else fdtrc(size, df, statistic)
        return {"num_df": size, "df": df, "statistic": statistic, "p_value": float(p_value)}

    def _errors(self, gradients: Floats) -> tuple[Floats, Floats]:
        """The standard error and df of each row's linear function."""
        if self.jackknife is None:
            variance, df = self._by_model(gradients)
        else:
            robust, rest = gradients[:, self.jackknife.places], gradients.copy()
            rest[:, self.jackknife.places] = 0
            (variance, df), rows = self._by_model(rest), robust.any(axis=1)
            added, df[rows] = self.jackknife.errors(robust[rows])
            variance[rows] += added
        return np.sqrt(np.where(variance > 0, variance, np.nan)), df

    def _by_model(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Each row's variance and df."""
        places, covariance = self.reference.places, self.estimate.covariance
        of_mean, others = gradients[:, places], gradients.copy()
        others[:, places] = 0
        variance = self.reference.variances(of_mean)
        variance += np.einsum(
            "ij,ij->i", (2 * gradients - others) @ np.nan_to_num(covariance), others
        )
        variance[(others[:, np.isnan(np.diag(covariance))] != 0).any(axis=1)] = np.nan
        return variance, np.where(others.any(axis=1), np.inf, self.reference.df(of_mean))

    def _linearised(self, function: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The value and gradient of each column; NaN if it needs an undefined correlation."""
        values = self.estimate.values
        undefined = np.isnan(values)
        size = np.nan_to_num(np.sqrt(np.abs(np.diag(self.estimate.covariance))))
        steps = np.where(size > 0, 1e-3 * size, 1e-6)
        centre = np.where(undefined, 0, values)
        points = np.vstack([centre, centre + np.diag(steps), centre - np.diag(steps)])
        with np.errstate(all="ignore"):
            at_points = function(points).T
            up, down = np.split(at_points[:, 1:], 2, axis=1)
            rise = up - down
            # Rounding must not bring in a variance parameter, which would turn a t into a z.
            rise[np.abs(rise) < 1e-8 * np.abs(rise).max(axis=1, keepdims=True)] = 0
            gradients = rise / (2 * steps)
        return np.where(gradients[:, undefined].any(axis=1), np.nan, at_points[:, 0]), gradients


def check_equalities(contrasts: Sequence[Contrast]) -> None:
    if any(each.relation != "=" for each in contrasts):
        raise ValueError("An F test takes equalities. For < and > use hypothesis().")


def check_independent(rows: Floats) -> None:
    """A row of about unit length for each hypothesis."""
    if np.linalg.matrix_rank(rows, 1e-7) < len(rows):
        raise ValueError("One of the hypotheses follows from the others. Leave it out.")


def covariance_of(
    describe: Callable[[list[Contrast], float], pd.DataFrame],
    contrasts: Sequence[Contrast],
    sizes: Floats,
) -> Floats:
    """From the errors of sums of two, so that it has every correction that a fit's tests have.

    `sizes` are about the contrasts' errors.
    """
    i, j = np.triu_indices(len(contrasts))

    def both(*pair: int) -> Contrast:
        return Contrast(
            "", lambda x: np.sum([contrasts[k].function(x) / sizes[k] for k in pair], axis=0)
        )

    sums = np.empty((len(contrasts),) * 2)
    sums[i, j] = sums[j, i] = (
        describe(list(map(both, i.tolist(), j.tolist())), 0.95)["std_error"] ** 2
    )
    variances = np.diag(sums) / 4
    return np.outer(sizes, sizes) * (sums - variances - variances[:, None]) / 2


def _together(contrasts: Sequence[Contrast]) -> Callable[[Floats], Floats]:
    return lambda values: np.column_stack([each.function(values) for each in contrasts])


def _tests(estimate: Floats, error: Floats, df: Floats, prob: float) -> dict[str, Floats]:
    check_probability(prob)
    half, statistic = stdtrit(df, (1 + prob) / 2) * error, estimate / error
    return {
        "estimate": estimate,
        "std_error": error,
        "lower": estimate - half,
        "upper": estimate + half,
        "df": df,
        "statistic": statistic,
        "p_value": 2 * stdtr(df, -np.abs(statistic)),
    }


def sided_tests(
    contrasts: Sequence[Contrast], estimate: Floats, error: Floats, df: Floats, prob: float
) -> pd.DataFrame:
    """The p value of a claim with < or > is one-sided; intervals are always two-sided."""
    table = _tests(estimate, error, df, prob)
    side = np.array([{"=": 0, ">": 1, "<": -1}[each.relation] for each in contrasts])
    table["p_value"] = np.where(side == 0, table["p_value"], stdtr(df, -side * table["statistic"]))
    return pd.DataFrame(table, pd.Index([each.name for each in contrasts], name="name"))


def link_slopes(design: Design, values: Floats) -> Floats:
    """How fast each parameter moves with its link."""
    links = np.array([parameter.link for parameter in design.parameters])
    slopes = {"log": values, "atanh": 1 - values**2, "logit": values * (1 - values)}
    return np.select([links == name for name in slopes], list(slopes.values()), 1.0)


def parameter_tests(
    design: Design, values: Floats, error: Floats, df: Floats, prob: float
) -> pd.DataFrame:
    """SDs and correlations get their intervals on the log and Fisher z scales."""
    labels, slope = design.table(), link_slopes(design, values)
    table = labels.assign(**_tests(values, error, df, prob))
    links = np.array([parameter.link for parameter in design.parameters])
    for name in ("log", "atanh", "logit"):
        at = (links == name) & np.isfinite(error)
        with np.errstate(over="ignore"):
            linked = _tests(link(name, values[at], np), error[at] / slope[at], df[at], prob)
            linked |= {end: inverse_link(name, linked[end], np) for end in ("lower", "upper")}
        for column in ("lower", "upper", "statistic", "p_value"):
            table.loc[at, column] = linked[column]
    # A Wald test of a random effect's SD or correlation misleads; a likelihood ratio does not.
    untested = np.isin(links, ("log", "logit")) | (
        (labels["kind"] == "cor") & (labels["group"] != "residual")
    )
    table.loc[untested, ["df", "statistic", "p_value"]] = np.nan
    return in_reading_order(table)


def anova_table(wald: Wald) -> pd.DataFrame:
    values = np.nan_to_num(wald.estimate.values)
    return type_three_tests(wald.design, lambda weights: wald.f_test(weights, weights @ values))


def type_three_tests(design: Design, f_test: Callable[[Floats], dict[str, float]]) -> pd.DataFrame:
    """A term is tested with the categorical predictors that it interacts with averaged over their
    levels, so that no test depends on a reference level, and with numeric ones at zero."""
    predictor, by_term = design.predictors["mu"], {}
    skipped = [INTERCEPT, *untestable(predictor)]
    for term in dict.fromkeys(c.term for c in predictor.columns if c.term not in skipped):
        by_column = _hypothesis(term, predictor.columns)
        by_member = [by_column @ np.eye(len(design.parameters))[coef] for coef in predictor.coef.T]
        tests: dict[str | None, Floats] = {None: np.mean(by_member, axis=0)}
        if design.roles and not term.shared:
            tests = dict(zip(design.roles, by_member, strict=True))
        for role, weights in tests.items():
            labels = {"term": str(term), "partner": role}
            by_term[with_partner(str(term), role)] = labels | f_test(weights)
    if not by_term:
        raise ValueError("The mean has no predictors to test. summary() tests the intercept.")
    return pd.DataFrame.from_dict(by_term, "index").rename_axis("name")


def _hypothesis(term: Term, columns: tuple[Column, ...]) -> Floats:
    """Weights on all columns: what each, once averaged, adds to each of the term's own."""
    own = np.array([column.term == term for column in columns])
    within = np.array([column.term.identity <= term.identity for column in columns])
    containing = np.array([column.term.identity >= term.identity for column in columns])
    averaged = np.column_stack(
        [_averaged(c, [columns[j] for j in np.flatnonzero(own)]) for c in columns]
    )
    weights = np.linalg.lstsq(averaged[:, within], averaged)[0][own[within]]
    return weights * containing


def _averaged(column: Column, own: list[Column]) -> Floats:
    """A column on the grid of the tested term's factors, averaged over its other factors.

    A categorical factor's axis holds its levels; a numeric one's holds the multiples of 1 and of
    each of its columns.
    """
    pieces = {piece.factor: piece for piece in column.pieces}
    axes = []
    for k, like in enumerate(own[0].pieces):
        piece = pieces.pop(like.factor, None)
        if isinstance(like.coding, Mapping):
            coding = piece.coding if piece and isinstance(piece.coding, Mapping) else {}
            axes.append([coding.get(level, 1.0) for level in like.coding])
        else:
            labels = dict.fromkeys([None, *(each.pieces[k].label for each in own)])
            axes.append([float(label == (piece and piece.label)) for label in labels])
    for piece in pieces.values():
        axes.append(
            [np.mean([*piece.coding.values()]) if isinstance(piece.coding, Mapping) else 0.0]
        )
    return np.prod(list(product(*axes)), axis=1)
