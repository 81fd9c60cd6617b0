"""The sampler's settings: what the user asked for, the defaults, and what to try if a run fails."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

from dyadmelsm._util.threads import available_cores

DEFAULT_DRAWS = 1000
_USUAL_ACCEPTANCE = 0.8
_ACCEPTANCE_LADDER = (0.95, 0.99, 0.998)
_MOST_DRAWS = 6000
_DRAWS_OF_UNSEEN = 1000
_MOST_UNSEEN_NUMBERS = 12_000_000
# So many couples pin the SDs down, however few their rows.
MANY_UNITS = 1000
# Where trajectories are this long already, another run would only keep the user waiting.
_HOPELESS_STEPS = 400
# Chains whose draws are worth this share lack only length. Integrating would double their cost.
_HEALTHY_SHARE = 0.05


def stride_of(chains: int, draws: int) -> int:
    """Unseen values are many, so calls after a fit read about a thousand of their draws."""
    return max(1, chains * draws // _DRAWS_OF_UNSEEN)


def stride_kept(chains: int, draws: int, n_unseen: int) -> int:
    """PyMC's log likelihood needs them at every draw, so all are kept where there is room."""
    return 1 if chains * draws * n_unseen <= _MOST_UNSEEN_NUMBERS else stride_of(chains, draws)


@dataclass(frozen=True)
class Settings:
    draws: int
    tune: int
    chains: int
    cores: int
    target_accept: float
    max_treedepth: int
    integrated: bool

    @property
    def careful(self) -> bool:
        """Whether sparse data, a failed run or the user say that the posterior is far from normal."""
        return self.integrated or self.target_accept > _USUAL_ACCEPTANCE


@dataclass(frozen=True)
class Request:
    """The arguments of `fit`. What is None is ours to choose, and to raise if a run needs it."""

    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    cores: int | None = None
    target_accept: float | None = None
    max_treedepth: int = 10

    def __post_init__(self) -> None:
        least = {"draws": 4, "tune": 1, "chains": 1, "cores": 1, "max_treedepth": 1}
        for name, floor in least.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= floor):
                raise ValueError(
                    f"{name} must be a whole number of at least {floor}, not {value!r}."
                )
        accept = self.target_accept
        if accept is not None and not (isinstance(accept, Real) and 0 < accept < 1):
            raise ValueError(f"target_accept must lie between 0 and 1, not {accept!r}.")

    def first(self, sparse: bool, units: int) -> Settings:
        careful = sparse and units < MANY_UNITS
        return Settings(
            draws=int(self.draws or DEFAULT_DRAWS),
            tune=int(self.tune or (400 if careful else 200)),
            chains=int(self.chains),
            cores=int(min(self.chains, self.cores or available_cores())),
            target_accept=float(self.target_accept or (0.9 if careful else _USUAL_ACCEPTANCE)),
            max_treedepth=int(self.max_treedepth),
            integrated=sparse,
        )

    def after(
        self, run: Settings, diverged: bool, mixed: bool, steps: float, least_ess: float
    ) -> Settings | None:
        """Settings for another run, if the last one needs it and there is something left to try."""
        if steps > _HOPELESS_STEPS:
            return None
        higher = [accept for accept in _ACCEPTANCE_LADDER if accept > run.target_accept]
        careful = replace(run, tune=int(self.tune or 500), integrated=True)
        if diverged and self.target_accept is None and higher:
            return replace(careful, target_accept=higher[0])
        if not mixed and self.draws is None and run.draws < _MOST_DRAWS:
            healthy = not diverged and least_ess > _HEALTHY_SHARE * run.chains * run.draws
            return replace(run if healthy else careful, draws=min(3 * run.draws, _MOST_DRAWS))
        return None
