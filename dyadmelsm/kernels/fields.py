"""The records that kernels work on. A name that ends in `_bar` is the gradient of the log density.

Levels of a grouping are dealt into batches of WIDTH lanes. Spare lanes hold zeros and add nothing.
"""

from dyadmelsm.kernels.records import (
    Floats1,
    Floats2,
    Int,
    Ints1,
    Ints2,
    Lanes1,
    Lanes2,
    Lanes3,
    Record,
)


class Hyper(Record):
    """The parameters outside the random effects: from the sampler's point to theta and its prior."""

    centre: Lanes1
    whitening: Lanes2  # row i is where the sampler's coordinate i moves the point
    transform: Ints1
    limits: Floats2  # lower, upper, unit
    weight_at: Ints2  # the priors' weights: row, column
    weight: Floats1
    link: Ints1
    family: Ints1
    shape: Floats2  # the family's three numbers
    point: Lanes1
    point_bar: Lanes1
    theta: Floats1
    theta_bar: Floats1
    slope: Floats1  # of theta along the point
    combined: Floats1


class CorrelationRecord(Record):
    """A correlation matrix, and how effects load on it."""

    partials: Ints1  # -1 for one that is fixed at 0
    loadings: Ints2  # effect, position, sign, share or -1, side
    weight: Floats1
    root: Floats2
    root_slope: Floats2
    matrix: Floats2
    matrix_bar: Floats2
    root_bar: Floats2
    # Under Huang and Wand's prior, `root_slope` holds each effect's slopes on those before it.
    powers: Floats1  # of that prior, or none
    lengths: Floats1  # of the root's rows, before they are scaled to 1
    shrinkage: Floats1  # minus the prior's slope in each slope on an effect, over that slope


class GroupingRecord(Record):
    """Random effects. A level's coefficients are `coef = extra + fold @ theta + B @ z`.

    The effects are `u = tau * z`, with z ~ Normal(0, Omega); docs/change-of-variables.md has the
    other names. The first `n_location` effects, and the first `location_*` entries
    of each table, belong to the mean.
    """

    is_unit: Int
    n_location: Int
    location_columns: Int
    location_links: Int
    location_entries: Int
    location_pairs: Int
    place: Ints1  # of each sampled number in `epsilon`
    factors: list[CorrelationRecord]
    # Effects that are made uncorrelated with the latent levels that predict them.
    predicted: Ints2  # effect, number of levels, and those levels
    Omega_free: Floats2  # before that
    T: Floats2  # Omega = T Omega_free T', scaled to a unit diagonal
    T_scale: Floats1
    T_bar: Floats2
    levels_root: Floats2
    levels_inverse: Floats1
    weights: Floats1
    sd: Ints1
    spreads: Ints2  # effect, parameter
    spread_values: Lanes2
    folds: Ints2  # column; parameter, or -1 for an offset
    fold_weights: Lanes2
    B_at: Ints2  # effect and column of each entry of B
    B_weights: Lanes2  # B without tau
    # A term on a predictor's level, `weight * coef[slope] * coef[level]`, is added to its target's
    # coefficient here, so that the pilot's quadratic holds at any slope.
    level_terms: Ints2  # target, slope, level
    level_weights: Floats1
    B_slope: Ints1  # the column of the slope that multiplies an entry of B, or -1
    scaled_by: Ints1  # for a column of the mean, its member's column of the log SD

    # The pilot: a quadratic approximation to each level's log likelihood around `c_hat`.
    c_hat: Lanes2
    g_hat: Lanes2
    g_scaled: Lanes2  # the part of the mean's gradient that grows with 1 / sigma², not 1 / sigma
    # Loadings and thresholds are no columns, but they move the gradient too.
    tilted: Ints1  # the columns that effects move
    tilting: Ints1  # those parameters
    tilting_hat: Floats1
    G: Lanes3  # the slope of each tilted column's gradient in each of them
    entries: Ints2  # row and column in H
    H: Lanes2
    pairs: Ints2  # two entries of B, and that of H between their columns

    # In place of the pilot, the exact quadratic of the mean's columns, where `integrator` is not 0.
    integrator: Ints1  # the address of integrate.exact_quadratic
    H_exact: Lanes1
    H_exact_bar: Lanes1

    # Where the effects of a grouping other than the unit go: in `extra`, `shift` and the offsets.
    transfer_ends: Ints1
    transfers: Ints2  # from, to
    transfer_weights: Floats1

    extra: Lanes2
    extra_bar: Lanes2
    shift: Lanes2  # what the rows' offsets add to the coefficients on average
    shift_bar: Lanes2
    epsilon: Lanes2
    epsilon_bar: Lanes2
    u: Lanes2
    u_bar: Lanes2  # from terms that were added in PyMC; without them it has no batches
    log_density: Lanes1  # of each level's noise, without its likelihood
    coef: Lanes2
    coef_bar: Lanes2

    Omega_root: Floats2
    Omega_root_inverse: Floats1
    Omega_inv: Floats2
    Omega_inv_bar: Lanes2
    Omega_product: Floats2
    Omega_bar: Floats2

    # One batch at a time; where there are two, one for each stage.
    tau: Lanes1
    tau_bar: Lanes1
    z: Lanes1
    z_bar: Lanes1
    B: Lanes1
    B_bar: Lanes1
    d: Lanes1  # c_hat less the coefficients without effects
    d_bar: Lanes1
    gradient: Lanes1  # g_hat, tilted
    gradient_bar: Lanes1
    c_bar: Lanes1  # coef_bar, with what flows back through S
    S: Lanes2  # the pilot's SD over the current one, by column
    SB: Lanes2
    SB_bar: Lanes1
    r: Lanes2
    r_bar: Lanes1
    Sd: Lanes1
    L: Lanes3
    L_inverse: Lanes2  # reciprocals of its diagonal
    L_bar: Lanes2
    w: Lanes2
    w_bar: Lanes1
    b_bar: Lanes1


class RowsRecord(Record):
    """Each batch's occasions, one after the other. The first coefficients are the slots' intercepts."""

    density: Int  # the address of the function for one batch
    starts: Ints1
    n_slots: Int
    # The first slot of each part. One that the model lacks has a spare slot, which is always 0.
    mu: Int
    sigma: Int
    zero: Int
    rho: Int
    y: Lanes2  # (occasions, series), NaN where there is no answer
    x: Lanes2
    slot_starts: Ints1  # each slot's columns of x
    # Each line adds `weight * unit.coef[column] * coef[factor] * ...` to `coef[target]`. A factor is a
    # latent level, and is complete before any line reads it.
    sources: Ints2  # target, column, and factors or -1
    source_weights: Floats1
    mean_columns: (
        Ints2  # for each column of the unit's means: its member, and its column of x or -1
    )
    paired: Int
    has_rho: Int
    rho_varies: Int  # whether rho can change from one occasion of a couple to the next
    has_offsets: Int
    has_latent_terms: Int
    nu: Int  # its parameter, or -1
    shape: Ints2  # the places of each member's own parameters of the family
    origin: Int  # the threshold that is 0
    logistic: Int
    known: Lanes2  # what else the family knows of each answer, column by column, for both members
    cuts: Floats2

    # Terms `times * (lgamma(a + add) - lgamma(a) - power * log(a))` with a = share * exp(theta).
    gamma_parameters: Ints1
    gamma_terms: Floats2  # times, share, add, power
    ar: Ints1
    in_real_time: Int
    gaps: Lanes2  # occasions or intervals since the last; 1 where that is not odd; 1 where it is

    # Columns that a `tau` predictor scales by occasion. Each has a helper column for its gradient.
    modulations: Ints2  # column, helper column, parameter
    modulated: Ints1
    unmodulated: Lanes2
    modulators: Lanes2

    coef: Lanes1
    coef_bar: Lanes1
    offsets: Lanes2
    offsets_bar: Lanes2
    # What latent predictors add to each of the family's slots, for one batch from occasion `first`.
    first: Ints1
    latent_terms: Lanes2
    latent_terms_bar: Lanes2
    history: Lanes2
    nodes: Lanes2  # of the integral over rho
    log_likelihood: Lanes1  # of the latest batch


class ItemsRecord(Record):
    """The items that measure an outcome with error, if any."""

    table: Ints2  # the slot of its error; that of its mean, or -1; each member's loading, or -1
    centres: Floats1
    error_varies: Int  # whether it can change within a couple
    y: Lanes2  # (occasions, items and members)
    # For each occasion of a batch, by item and member; and then by member.
    log_sd: Lanes3
    precision: Lanes3
    residual: Lanes3
    estimate: Lanes2
    variance: Lanes2


class OutcomeRecord(Record):
    """A variable whose unseen values are sampled. Each slot is the first member's, of two."""

    series: Int
    members: Int  # 1 for a variable of the couple
    mean: Int  # the slot of its moving mean
    push: Int  # of the terms that move it from there
    sigma: Int
    rho: Int
    scale_varies: Int  # whether sigma or rho can change within a couple
    level: Int  # for a variable that never changes, the coefficient that takes its value; or -1
    sources_end: Int  # of the lines of `rows.sources` that it needs
    is_response: Int  # whether a formula explains it, with `rows.nu` and offsets
    items: ItemsRecord
    is_coarse: Int  # whether its answers leave a latent value to sample
    is_logistic: Int  # whether its residual is
    # Of coarse answers, as in `rows`.
    y: Lanes2
    known: Lanes2
    cuts: Floats2
    shape: Ints2
    origin: Int
    # For each occasion of a batch: the residuals, the forecasts of coarse answers, and SCALES.
    z: Lanes2
    forecast: Lanes2
    mapped: Lanes3  # see unseen.MAPPED
    scales: Lanes2
    # Where residuals correlate with other outcomes' or earlier ones: the slopes of that density in
    # each residual and in Fisher's z.
    z_bar: Lanes2
    # With lags in continuous time: its first member's place in the TimedRecord, or else -1; and by
    # occasion, the slopes of the density in each member's log SD and in Fisher's z.
    timed_place: Int
    scales_bar: Lanes2


class TapeRecord(Record):
    """Arithmetic on a couple's parameters, as a list of operations."""

    lines: Ints2  # an operation, and the lines, the range of `factors` or the place that it reads
    n_steady: Int  # the first lines are the same on all of a couple's occasions
    factors: Ints2  # of each product in a sum: a line, and another or -1
    weights: Floats1  # of those products; the first ones are the constants
    known: Lanes2  # by occasion: the gap, and for each member 1 where predictors push
    value: Lanes1  # by line
    value_bar: Lanes1


class FilterRecord(Record):
    """Kalman's filter through one batch. Answers are taken in series by series."""

    # For each occasion: the state given its answers; the slopes times the last covariance; and each
    # answer's gain, forecast error, and the reciprocal of that error's variance.
    mean: Lanes2
    covariance: Lanes3
    carried: Lanes3
    gain: Lanes3
    error: Lanes2
    precision: Lanes2
    r: Lanes1
    N: Lanes2
    column: Lanes1


class TimedRecord(Record):
    """The responses' step over each gap: d = push + slopes @ d_before + root @ noise."""

    forward: Int  # the addresses of timed_lags.set_steps and steps_backward
    backward: Int
    series: Ints1
    prior: list[TapeRecord]  # for several outcomes, one whose last line is that of their lags
    tape: TapeRecord
    filter: list[FilterRecord]  # one for normal answers, which `unseen.fill` then leaves alone
    # The tape's lines that hold each series' push; and one outcome's drift and stationary covariance.
    pushes: Ints1
    pair: Ints1
    # For several outcomes, those of each entry's Chebyshev terms; see probability/system_drift.py.
    slope_terms: Ints2
    noise_terms: Ints2  # in and below the diagonal
    rescaling: Ints2  # row, column and line: how changing log SDs scale what is new
    slope_weights: Lanes2  # by occasion and term
    noise_weights: Lanes2
    doublings: Lanes1
    counts: Ints2  # by occasion, the most that any lane has of those three
    # For each occasion of a batch. Above its diagonal, the root has each series' loadings on the
    # earlier outcomes' standardised residuals. A filter leaves it as the covariance.
    push: Lanes2
    push_bar: Lanes2
    slopes: Lanes3
    root: Lanes3
    root_inverse: Lanes2
    modes: Lanes2  # of a pair: both decays, and the cosine and sine of the turn
    unscaled: Lanes3  # the covariance of what is new, before the rescaling
    # One occasion at a time.
    halves: Lanes3  # the slopes and that covariance before each doubling
    halves_product: Lanes2
    slopes_bar: Lanes2
    new_bar: Lanes2
    product: Lanes2
    other_product: Lanes2


class CouplingRecord(Record):
    """The correlations C among the outcomes' residuals, once each pair is a sum and a difference."""

    entries: Ints2  # row, column and parameter of each entry below the diagonal that is free
    states: Ints1  # of each row, or -1
    C: Floats2
    C_bar: Floats1  # by entry
    root: Floats2
    root_inverse: Floats1
    Q: Floats2  # the inverse of C
    scales: Lanes1  # of each sum and difference
    w: Lanes1
    v: Lanes1
    products: Lanes1  # by entry


class StartRecord(Record):
    """The stationary start of the state s = A s + c + R w, with M = [A | R | c] and w ~ N(0, C)."""

    states: Ints2  # series; lag; and at lag 0 the slot of its moving mean, or else -1
    n_drawn: Int  # of these. A filter integrates out the rest, which are the responses'.
    near: Int  # the doubling whose Cholesky factor D scales the noise
    reach: Ints2  # the first and the end of the states that feed on each other. A is 0 beyond.
    outcome_states: Ints2  # for each outcome, the states of its members at lag 0, or -1
    shifts: Ints2  # a state, and the one whose value it takes at the next step
    paths: Ints2  # a state; the one that it follows; 1 if on the same occasion; the term
    fresh: Lanes1  # by occasion: 1 where it is the last before a run
    M: Lanes2
    M_bar: Lanes2
    RC: Lanes2
    # Before each doubling, and after the last.
    A: Lanes3
    P: Lanes3
    m: Lanes2
    A_bar: Lanes2
    P_bar: Lanes2
    m_bar: Lanes1
    product: Lanes2
    other_product: Lanes2
    L_inverse: Lanes1  # reciprocals of the diagonal of P's Cholesky factor
    D: Lanes2
    D_bar: Lanes2
    D_inverse: Lanes1
    backcast_bar: Lanes2  # what reaches A through the centre
    w: Lanes1
    v: Lanes1


class ProcessRecord(Record):
    """Series that run through every occasion, answered or not. See docs/latent-values.md."""

    outcomes: list[OutcomeRecord]  # each follows from those before it
    first_response: Int  # the predictors come before it
    has_feedback: Int  # whether an outcome follows the past of a later one
    coupling: CouplingRecord
    carry_over: Int  # the address of carry_over.of_completed, if the response has ar(1)
    timed: list[TimedRecord]  # one, if the responses' lags run in continuous time
    start: StartRecord
    lead: Int  # the occasions before a run, which hold its start
    has_density: Int  # whether the family's kernel is left to give the outcome's likelihood
    adds_deviation: Int  # whether that is given a latent series, as for counts with lags
    y: Lanes2  # (occasions, series): an exact value; infinity if sampled; NaN if neither
    # Terms `coef * x * deviation * ...`, slot by slot.
    term_starts: Ints1
    terms: (
        Ints2  # coefficient; column of x or -1; number of deviations; then each one's series, lag
    )
    wants_cells: Ints1  # whether this evaluation must give the sampled cells' deviations
    cell_starts: Ints1  # each batch's sampled cells
    cells: Ints1  # where each lies in `epsilon`
    # One batch at a time, as (occasions, series).
    epsilon: Lanes2
    epsilon_bar: Lanes2
    deviation: Lanes2
    deviation_bar: Lanes2


class ModelRecord(Record):
    evaluate: Int  # the address of density.evaluate
    likelihood: Int  # and that of process.likelihood, or 0 without a process
    process: list[ProcessRecord]  # one, or none
    # Of each sampled cell: the sampler's noise, its gradient, and the deviation that it gives.
    epsilon: Floats1
    epsilon_bar: Floats1
    deviation: Floats1
    hyper: Hyper
    groupings: list[GroupingRecord]  # the unit first
    rows: RowsRecord


class Trace(Record):
    """Where one chain's draws go."""

    model: ModelRecord
    draws: Floats2
    deviations: Floats2  # of the sampled cells, at every `stride`-th draw
    stride: Int
    row: Ints1  # of the next draw; negative during the warm-up
