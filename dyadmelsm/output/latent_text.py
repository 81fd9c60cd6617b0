"""Latent lags, items and the predictors' own models, in words."""

from collections.abc import Callable, Iterator

from dyadmelsm.design.design import Design
from dyadmelsm.design.outcome_periods import levels_under_lags
from dyadmelsm.design.true_means import true_means_of
from dyadmelsm.errors import listing
from dyadmelsm.formula.formula import Formula


def predictor_models(design: Design) -> list[str]:
    """A formula for each predictor that has a model, with how many of its values were not seen."""
    joint, lines = design.joint, []
    for k in joint.modelled if joint else ():
        assert joint is not None
        outcome, mean = joint.outcomes[k], joint.predictors[joint.part_of("mu", k)]
        terms = [column.label for column in mean.columns[1:]]
        if not outcome.steady:
            terms.append(
                "(1 | dyad)" if outcome.of_couple and joint.members(0) > 1 else "(1 | person)"
            )
        rho = ", with rho" if joint.part_of("rho", k) in joint.predictors else ""
        unseen = (joint.follows(k) & ~joint.seen(k)).sum()
        lines.append(
            f"{outcome.name} ~ {' + '.join(terms) or '1'}{rho}; {unseen:,} of "
            f"{joint.follows(k).sum():,} values missing"
        )
    return lines


def measurement_equations(formula: Formula, design: Design, error: str) -> list[str]:
    """`error` is the right side of its formula."""
    name, items = design.outcome.name, design.outcome.items
    if len(items) < 2:
        return [f"{name} ~ Normal(true {name}, error)", f"log(error) ~ {error}"] if items else []
    effects = (e for grouping in design.groupings for e in grouping.effects)
    brackets = dict.fromkeys(f"(1 | {e.group})" for e in effects if e.part == items[1].mean)
    centre = f"{'-' if items[1].centre >= 0 else '+'} {abs(items[1].centre):.4g}"
    return [
        formula.texts[-1],
        f"{items[0].name} ~ Normal({name}, error)",
        f"each other item ~ Normal(item + loading * ({name} {centre}), error)",
        f"item ~ {' + '.join(['1', *brackets])}, for each of those",
        f"log(error) ~ {error}, for each item",
    ]


def latent_sentences(design: Design, term: Callable[[str], str]) -> Iterator[str]:
    """For a methods paragraph."""
    several, names = design.has_several_outcomes, [outcome.name for outcome in design.outcomes]
    of_outcome = [x for x in design.latents if x.weights[0][0].variable in names]
    if lags := list(dict.fromkeys(term(latent.label) for latent in of_outcome if latent.is_lag)):
        centred = "each lagged outcome" if several else listing(lags, 100)
        groups = "".join(f", plus the random intercept by {x}" for x in levels_under_lags(design))
        yield f"We centred {centred} on the latent person mean{groups}."
    # On one occasion another outcome is read as it is, and has no person mean.
    others = [x for x in of_outcome if not x.is_lag and (design.index.has_days or not several)]
    if means := list(dict.fromkeys(term(latent.label) for latent in others)):
        yield f"For {listing(means, 100)} we used the latent person mean, not the observed one."
    if predicted := true_means_of(design):
        variables = listing((term(str(x)) for x in predicted.inputs.predicted), 100)
        yield (
            f"We replaced each person's true mean of {variables} by its best linear prediction "
            "(regression calibration), allowing for the number of answers, a lag-1 autoregression "
            "and the other predictors."
        )
        yield (
            "The intervals take these predictions as known."
            if predicted.for_sampler
            else "Any other variable was centred on its observed mean. Standard errors include the "
            "uncertainty of the prediction's weights, by a jackknife."
        )
    joint = design.joint
    if joint is None:
        return
    if lags:
        each = "day's series" if design.index.has_beeps else "series"
        exact = all(outcome.family.is_continuous for outcome in design.outcomes)
        of_latent = "" if exact else ", with lags of the latent value"
        yield (
            f"Each {each} started in its stationary distribution and ran through missed "
            f"occasions{of_latent}."
        )


def missing_sentences(design: Design, term: Callable[[str], str]) -> Iterator[str]:
    """For a methods paragraph: the predictors' own models."""
    if (joint := design.joint) is None:
        return
    several, predictors = design.has_several_outcomes, [joint.outcomes[k] for k in joint.modelled]
    if changing := [term(outcome.name) for outcome in predictors if not outcome.steady]:
        yield (
            f"We modelled {listing(changing, 100)} jointly with the outcome{'s' * several}, as "
            "normal around a latent mean for each person, with a lag-1 autoregression."
        )
    if invariant := [term(outcome.name) for outcome in predictors if outcome.steady]:
        yield f"We modelled {listing(invariant, 100)} as normal, given the other predictors."
    for k in joint.modelled:
        if unseen := (joint.follows(k) & ~joint.seen(k)).sum():
            total = joint.follows(k).sum()
            yield f"We lacked {unseen:,} of the {total:,} values of {term(joint.outcomes[k].name)}."
    if predictors or several:
        yield "Missing values were integrated out, assuming that they were missing at random."
