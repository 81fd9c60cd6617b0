"""The linear predictors that a family may have. Each takes a formula of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    """`unit`, `intercept_sd` and `slope_sd` set default priors; the mean's follow from the data."""

    title: str  # above its coefficients in a table
    left_side: str  # in the model's equations
    scale: str  # what its coefficients are in
    phrase: str  # in a methods paragraph
    unit: float  # a change that is large, but not absurd
    intercept_sd: float
    slope_sd: float
    of_couple: bool = False  # whether both members share one value on an occasion


PARTS = {
    "mu": Part("Location", "mu", "", "the location", 1.0, 2.5, 2.5),
    "item": Part("Item's own level", "level", "", "an item's own level", 1.0, 2.5, 2.5),
    "sigma": Part("Scale", "log(sigma)", "log SD", "the log scale", 1.0, 1.5, 1.0),
    "error": Part(
        "Measurement error", "log(error)", "log SD", "the log SD of error", 1.0, 1.0, 1.0
    ),
    "zero": Part("Zeros", "logit(zero)", "log odds", "the log odds of a zero", 1.0, 2.5, 2.5),
    "rho": Part(
        "Synchrony", "atanh(rho)", "Fisher z", "the residual correlation", 0.5, 1.0, 0.5, True
    ),
}
