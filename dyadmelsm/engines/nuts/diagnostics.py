"""Whether the draws can be trusted, in words.

R-hat and ESS are the rank-normalised ones of Vehtari, Gelman, Simpson, Carpenter & Bürkner (2021).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import pooled
from dyadmelsm.density.parameter_values import draw_parameters
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.display.sections import Section
from dyadmelsm.display.tables import Verdict
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.errors import counted, listing

MAX_R_HAT = 1.01
MIN_ESS = 400
# Among thousands of random effects some pass 1.01 by chance.
_MAX_R_HAT_OF_EFFECTS = 1.05
_MAX_SHARE_AT_DEPTH = 0.01
_FLAT_WIDTH = 1e12


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Verdict):
    """The sampler's health.

    Attributes
    ----------
    problems
        Each reason not to trust the draws, with its remedy.
    prior_only
        The parameters about which the data say next to nothing. They do not affect `ok`.
    table
        R-hat and the bulk and tail ESS of each parameter.
    """

    problems: tuple[str, ...]
    prior_only: tuple[str, ...]
    table: pd.DataFrame
    divergences: int
    max_depth_hits: int
    mixed: bool
    earlier_runs: tuple[str, ...]

    @property
    def verdict(self) -> str:
        if not self.ok:
            return self.warning
        return (
            f"Converged: no divergences, R-hat at most {self.table['r_hat'].max():.3f}, bulk ESS at "
            f"least {self.table['ess_bulk'].min():,.0f}."
        )

    @property
    def notes(self) -> list[str]:
        if not self.prior_only:
            return []
        return [
            f"The data say next to nothing about {counted(len(self.prior_only), 'parameter')}, "
            "whose posterior is nearly the prior (fit.diagnostics.prior_only). Do not interpret "
            "these."
        ]

    def _sections(self) -> list[Section]:
        first = self.verdict if self.ok else "NOT CONVERGED. Do not report this fit."
        lines = [first, *(f"- {p}" for p in self.problems), *self.earlier_runs, *self.notes]
        return [Section(lines=lines), *[Section(code=self.prior_only)] * bool(self.prior_only)]


def diagnose(design: Design, priors: Priors, draws: Draws) -> Diagnostics:
    table = mixing_table(design.names, draws.values)
    listed = (x for x in draws.added if x.is_free and x.is_listed)
    table = pd.concat([table, *(mixing_table(x.names, x.columns) for x in listed)])
    mixing = list(_mixing_problems(design, draws, table))
    divergences = int(draws.statistics["diverging"].sum())
    hits, total = int(draws.statistics["reached_max_treedepth"].sum()), draws.values[..., 0].size
    problems = []
    if divergences:
        problems.append(
            f"{divergences:,} of {total:,} draws diverged, so part of the posterior may be missed. "
            f"Raise {_setting(draws, 'target_accept')}, look for stray values "
            '(family="t" tolerates them), or remove random effects that the data cannot support.'
        )
    if hits > _MAX_SHARE_AT_DEPTH * total:
        problems.append(
            f"{hits:,} of {total:,} draws stopped at the maximum tree depth. Raise "
            f"{_setting(draws, 'max_treedepth')}, or remove terms that nearly repeat each other."
        )
    return Diagnostics(
        (*problems, *mixing),
        _prior_only(design, priors, pooled(draws.values)),
        table,
        divergences,
        hits,
        not mixing,
        tuple(draws.record.get("earlier_runs", ())),
    )


def _setting(draws: Draws, name: str) -> str:
    """Another sampler's run does not say what it was."""
    return f"{name} above {draws.record[name]:g}" if name in draws.record else name


def mixing_table(names: Sequence[str], values: Floats) -> pd.DataFrame:
    from arviz_stats.base import array_stats

    by_parameter = np.ascontiguousarray(np.moveaxis(values, -1, 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {
            "r_hat": array_stats.rhat(by_parameter) if len(values) > 1 else np.nan,
            "ess_bulk": array_stats.ess(by_parameter),
            "ess_tail": array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95)),
        }
    return pd.DataFrame(columns, pd.Index(names, name="name"))


def _mixing_problems(design: Design, draws: Draws, table: pd.DataFrame) -> Iterator[str]:
    more = f"Fit again with more draws than {draws.values.shape[1]:,}, or simplify the model."
    # Written so that NaN fails.
    high = table["r_hat"][~(table["r_hat"] <= MAX_R_HAT)].sort_values(
        ascending=False, na_position="first"
    )
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
    low = ess[~(ess >= MIN_ESS)].sort_values(na_position="first")
    if len(draws.values) < 2:
        yield "One chain cannot show convergence: R-hat needs several. Fit again with chains=4."
    elif len(high):
        yield (
            f"The chains disagree: R-hat is above {MAX_R_HAT} for {listing(high.index, 3)} "
            f"(worst {high.iloc[0]:.3f}). {more}"
        )
    if len(low):
        yield (
            f"The effective sample size (ESS) is under {MIN_ESS} for {listing(low.index, 3)} "
            f"(worst {low.iloc[0]:.0f}). {more}"
        )
    for grouping, effects in zip(design.groupings, draws.effects, strict=True):
        apart = ~(_split_r_hat(effects) <= _MAX_R_HAT_OF_EFFECTS).all(axis=-1)
        if apart.any():
            is_person = design.index.individuals and grouping is design.groupings[0]
            name = "person" if is_person else grouping.name
            yield (
                f"The chains disagree on the random effects of {name} "
                f"{listing(grouping.levels[apart], 3)}. Look at their data. {more}"
            )
    for variable in (x for x in draws.added if x.is_free and not x.is_listed):
        apart = ~(_split_r_hat(variable.columns) <= _MAX_R_HAT_OF_EFFECTS)
        if apart.any():
            yield f"The chains disagree on {listing(np.array(variable.names)[apart], 3)}. {more}"


def _split_r_hat(draws: Floats) -> Floats:
    """The plain R-hat, for all of a grouping's effects at once."""
    n = draws.shape[1] // 2
    halves = [chain[start : start + n] for chain in draws for start in (0, n)]
    within = np.mean([half.var(axis=0, ddof=1) for half in halves], axis=0)
    between = np.var([half.mean(axis=0) for half in halves], axis=0, ddof=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt((n - 1) / n + between / within)


def _prior_only(design: Design, priors: Priors, posterior: Floats) -> tuple[str, ...]:
    """Parameters whose central 80% has kept nine tenths of its width, and about its place."""
    prior = draw_parameters(design, priors, 1000, np.random.default_rng(0), _FLAT_WIDTH)
    with np.errstate(invalid="ignore"):
        before, after = (np.quantile(x, [0.1, 0.5, 0.9], axis=0) for x in (prior, posterior))
        width = before[2] - before[0]
        unmoved = (after[2] - after[0] > 0.9 * width) & (np.abs(after[1] - before[1]) < 0.1 * width)
    return tuple(name for name, flagged in zip(design.names, unmoved, strict=True) if flagged)
