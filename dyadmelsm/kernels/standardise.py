"""Random effects from standard normal noise, through their approximate conditional posterior.

docs/change-of-variables.md derives each line, in these names:

    P = Omega_inv + (SB)' H (SB) = L L',   r = g_hat + (S - 1) g_scaled + H S d,
    b = (SB)' r,   w = L⁻¹ b,   z = L⁻ᵀ (w + epsilon),   coef += B z.

Stage 0 draws the effects of the other parts with S = 1. Stage 1 draws those of the mean given them.
"""

from dyadmelsm.kernels.compiling import inlined, kernel
from dyadmelsm.kernels.fields import GroupingRecord, ModelRecord
from dyadmelsm.kernels.lanes import Lanes, exp, lanes, log, total
from dyadmelsm.kernels.records import Lanes1, Lanes2, call
from dyadmelsm.kernels.triangular import factorise, solve_lower, solve_upper

FORWARD, BACKWARD = range(2)


@inlined
def _extent(g: GroupingRecord, stage: int) -> tuple[int, int, int, int, int, int, int]:
    """A stage's first effect and link to draw; then its effects, columns, links, entries and pairs."""
    if stage == 0:
        return (
            g.n_location,
            g.location_links,
            len(g.z),
            len(g.d),
            len(g.B_at),
            len(g.entries),
            len(g.pairs),
        )
    return (
        0,
        0,
        g.n_location,
        g.location_columns,
        g.location_links,
        g.location_entries,
        g.location_pairs,
    )


@inlined
def _of_batch(moved: Lanes2, batch: int) -> Lanes1:
    """Where no other grouping moves the coefficients, one row serves all batches from the cache."""
    return moved[min(batch, len(moved) - 1)]


@kernel
def _stage(
    model: ModelRecord, g: GroupingRecord, batch: int, stage: int, for_density: bool
) -> Lanes:
    """Draws the stage's effects, adds them to `coef`, and returns the log Jacobian."""
    first, first_link, n, columns, links, entries, pairs = _extent(g, stage)
    S, SB, r = g.S[stage], g.SB[stage], g.r[stage]
    L, L_inverse, w = g.L[stage], g.L_inverse[stage], g.w[stage]
    exact, coef = stage == 1 and g.integrator[0] != 0, g.coef[batch]
    H = g.H_exact if exact else g.H[batch]

    for c in range(columns):
        by = g.scaled_by[c]
        r[c] = g.gradient[c]
        if stage == 0 or by < 0 or exact:
            S[c] = lanes(1.0)
        else:
            as_last = c > 0 and by == g.scaled_by[c - 1]
            S[c] = S[c - 1] if as_last else exp(g.c_hat[batch, by] - coef[by])
            r[c] += (S[c] - 1) * g.g_scaled[batch, c]
        g.Sd[c] = S[c] * g.d[c]
    if exact:
        call(g.integrator[0], (model, batch, FORWARD))
    else:
        for e in range(entries):
            r[g.entries[e, 0]] += H[e] * g.Sd[g.entries[e, 1]]

    for i in range(n):
        b = lanes(0.0)
        for j in range(n, len(g.z)):
            b -= g.Omega_inv[i, j] * g.z[j]
        w[i] = b
        for j in range(i + 1):
            L[i, j] = lanes(g.Omega_inv[i, j])
    for a in range(links):
        SB[a] = g.B[a] * S[g.B_at[a, 1]]
        w[g.B_at[a, 0]] += SB[a] * r[g.B_at[a, 1]]
    for p in range(pairs):
        a, b = g.pairs[p, 0], g.pairs[p, 1]
        L[g.B_at[a, 0], g.B_at[b, 0]] += SB[a] * SB[b] * H[g.pairs[p, 2]]

    factorise(L, L_inverse, n)
    solve_lower(L, L_inverse, w, 0, n)
    jacobian, noise_density = lanes(1.0), lanes(0.0)
    for i in range(first, n):
        epsilon = g.epsilon[batch, i]
        if exact and for_density:
            g.z[i] = w[i]
            noise_density -= 0.5 * epsilon * epsilon
        else:
            g.z[i] = w[i] + epsilon
        jacobian *= L_inverse[i]
    solve_upper(L, L_inverse, g.z, first, n)
    for a in range(first_link, links):
        coef[g.B_at[a, 1]] += g.B[a] * g.z[g.B_at[a, 0]]
    return log(jacobian) + noise_density


@kernel
def standardise(model: ModelRecord, g: GroupingRecord, batch: int, for_density: bool) -> float:
    """Sets a batch's `coef` and `u`. Returns their log prior and Jacobian."""
    h, k, coef = model.hyper, len(g.z), g.coef[batch]
    extra, shift = _of_batch(g.extra, batch), _of_batch(g.shift, batch)
    for c in range(len(coef)):
        coef[c] = extra[c]
    for f in range(len(g.folds)):
        place = g.folds[f, 1]
        coef[g.folds[f, 0]] += (h.theta[place] if place >= 0 else 1.0) * g.fold_weights[batch, f]
    for n in range(len(g.level_terms)):
        term = g.level_terms[n]
        coef[term[0]] += g.level_weights[n] * coef[term[1]] * coef[term[2]]
    for c in range(len(coef)):
        g.d[c], g.gradient[c] = g.c_hat[batch, c] - coef[c] - shift[c], g.g_hat[batch, c]
    for p in range(len(g.tilting)):
        moved = h.theta[g.tilting[p]] - g.tilting_hat[p]
        for n in range(len(g.tilted)):
            g.gradient[g.tilted[n]] += moved * g.G[batch, p, n]

    for i in range(k):
        g.tau[i] = lanes(h.theta[g.sd[i]])
    for s in range(len(g.spreads)):
        g.tau[g.spreads[s, 0]] += h.theta[g.spreads[s, 1]] * g.spread_values[batch, s]
    for i in range(k):
        g.tau[i] = exp(g.tau[i])
    for a in range(len(g.B_at)):
        g.B[a] = g.B_weights[batch, a] * g.tau[g.B_at[a, 0]]
        if g.B_slope[a] >= 0:
            g.B[a] *= coef[g.B_slope[a]]

    result = lanes(0.0)
    for stage in range(0 if g.n_location < k else 1, 2 if g.n_location > 0 else 1):
        result += _stage(model, g, batch, stage, for_density)
    for i in range(k):
        slope = lanes(0.0)
        for j in range(k):
            slope -= g.Omega_inv[i, j] * g.z[j]
        g.z_bar[i] = slope
        g.u[batch, i] = g.tau[i] * g.z[i]
        result += 0.5 * slope * g.z[i]
    g.log_density[batch] = result
    return total(result)


@kernel
def _stage_backward(model: ModelRecord, g: GroupingRecord, batch: int, stage: int) -> None:
    first, first_link, n, columns, links, entries, pairs = _extent(g, stage)
    S, SB, r = g.S[stage], g.SB[stage], g.r[stage]
    L, L_inverse, w = g.L[stage], g.L_inverse[stage], g.w[stage]
    exact, L_bar, SB_bar = (
        stage == 1 and g.integrator[0] != 0,
        g.L_bar,
        g.SB_bar,
    )
    H = g.H_exact if exact else g.H[batch]
    w_bar, b_bar = g.w_bar, g.b_bar

    for a in range(first_link, links):
        effect, flow = g.B_at[a, 0], g.c_bar[g.B_at[a, 1]]
        g.z_bar[effect] += g.B[a] * flow
        g.B_bar[a] += g.z[effect] * flow
    for i in range(n):
        w_bar[i] = g.z_bar[i] if i >= first and not exact else lanes(0.0)
    solve_lower(L, L_inverse, w_bar, first, n)
    for i in range(n):
        b_bar[i] = w_bar[i]
        if i >= first:
            g.epsilon_bar[batch, i] = -g.epsilon[batch, i] if exact else w_bar[i]
    solve_upper(L, L_inverse, b_bar, 0, n)

    # Back through the factorisation, column by column. The result is kept symmetric, with its
    # diagonal doubled, which makes each step one dot product.
    for j in range(n - 1, -1, -1):
        diagonal = -b_bar[j] * w[j]
        if j >= first:
            diagonal -= g.z[j] * w_bar[j] + L_inverse[j]
        for i in range(j + 1, n):
            value = b_bar[i] * w[j]
            if j >= first:
                value += g.z[i] * w_bar[j]
            for p in range(j + 1, n):
                value += L_bar[i, p] * L[p, j]
            value *= -L_inverse[j]
            L_bar[i, j] = L_bar[j, i] = value
            diagonal -= value * L[i, j]
        L_bar[j, j] = diagonal * L_inverse[j]
    for i in range(n):
        L_bar[i, i] *= 0.5
        for j in range(i + 1):
            g.Omega_inv_bar[i, j] += L_bar[i, j]
        for j in range(n, len(g.z)):
            g.Omega_inv_bar[j, i] -= b_bar[i] * g.z[j]
            g.z_bar[j] -= b_bar[i] * g.Omega_inv[i, j]

    for c in range(columns):
        g.r_bar[c] = g.Sd[c] = lanes(0.0)
    for a in range(links):
        flow = b_bar[g.B_at[a, 0]]
        SB_bar[a] = flow * r[g.B_at[a, 1]]
        g.r_bar[g.B_at[a, 1]] += flow * SB[a]
    for p in range(pairs):
        a, b = g.pairs[p, 0], g.pairs[p, 1]
        flow = L_bar[g.B_at[a, 0], g.B_at[b, 0]] * H[g.pairs[p, 2]]
        SB_bar[a] += flow * SB[b]
        SB_bar[b] += flow * SB[a]
    if exact:
        for a in range(links):
            g.B_bar[a] += SB_bar[a]
        for e in range(entries):
            g.H_exact_bar[e] = lanes(0.0)
        for p in range(pairs):
            a, b = g.pairs[p, 0], g.pairs[p, 1]
            flow = L_bar[g.B_at[a, 0], g.B_at[b, 0]] * SB[a] * SB[b]
            g.H_exact_bar[g.pairs[p, 2]] += flow
        call(g.integrator[0], (model, batch, BACKWARD))
        return

    Sd_bar = g.Sd
    for e in range(entries):
        Sd_bar[g.entries[e, 1]] += H[e] * g.r_bar[g.entries[e, 0]]

    for a in range(links):
        c = g.B_at[a, 1]
        g.B_bar[a] += SB_bar[a] * S[c]
        if stage == 1 and g.scaled_by[c] >= 0:
            g.c_bar[g.scaled_by[c]] -= SB_bar[a] * SB[a]
    for c in range(columns):
        g.d_bar[c] += Sd_bar[c] * S[c]
        g.gradient_bar[c] += g.r_bar[c]
        if stage == 1 and g.scaled_by[c] >= 0:
            flow = g.r_bar[c] * g.g_scaled[batch, c] + Sd_bar[c] * g.d[c]
            g.c_bar[g.scaled_by[c]] -= flow * S[c]


@kernel
def standardise_backward(model: ModelRecord, g: GroupingRecord, batch: int) -> None:
    """From the likelihood's `coef_bar`. Needs the scratch of this batch's `standardise`."""
    h, k = model.hyper, len(g.z)
    for c in range(len(g.d)):
        g.c_bar[c], g.d_bar[c], g.gradient_bar[c] = g.coef_bar[batch, c], lanes(0.0), lanes(0.0)
    for a in range(len(g.B_at)):
        g.B_bar[a] = lanes(0.0)
    for i in range(k):
        g.tau_bar[i] = lanes(0.0)
        g.Omega_inv_bar[i, i] -= 0.5 * g.z[i] * g.z[i]
        for j in range(i):
            g.Omega_inv_bar[i, j] -= g.z[i] * g.z[j]
    for i in range(k if len(g.u_bar) else 0):
        g.z_bar[i] += g.tau[i] * g.u_bar[batch, i]
        g.tau_bar[i] = g.u[batch, i] * g.u_bar[batch, i]
    for stage in range(1 if g.n_location > 0 else 0, -1 if g.n_location < k else 0, -1):
        _stage_backward(model, g, batch, stage)

    for a in range(len(g.B_at)):
        g.tau_bar[g.B_at[a, 0]] += g.B_bar[a] * g.B[a]
    for i in range(k):
        h.theta_bar[g.sd[i]] += total(g.tau_bar[i])
    for s in range(len(g.spreads)):
        flow = g.tau_bar[g.spreads[s, 0]] * g.spread_values[batch, s]
        h.theta_bar[g.spreads[s, 1]] += total(flow)
    for p in range(len(g.tilting)):
        flow = lanes(0.0)
        for n in range(len(g.tilted)):
            flow += g.gradient_bar[g.tilted[n]] * g.G[batch, p, n]
        h.theta_bar[g.tilting[p]] += total(flow)

    # Only the unit's fold reaches the rows. Another grouping's just tells the pilot what moved.
    extra_bar, shift_bar = _of_batch(g.extra_bar, batch), _of_batch(g.shift_bar, batch)
    for c in range(len(g.d)):
        shift_bar[c] = -g.d_bar[c]
        extra_bar[c] = g.is_unit * g.c_bar[c] - g.d_bar[c]
    for a in range(len(g.B_at)):
        if g.B_slope[a] >= 0:
            extra_bar[g.B_slope[a]] += g.B_bar[a] * g.B_weights[batch, a] * g.tau[g.B_at[a, 0]]
    for n in range(len(g.level_terms)):
        target, slope, level = g.level_terms[n, 0], g.level_terms[n, 1], g.level_terms[n, 2]
        flow = g.level_weights[n] * extra_bar[target]
        extra_bar[slope] += flow * (
            g.c_hat[batch, level] - g.d[level] - _of_batch(g.shift, batch)[level]
        )
        extra_bar[level] += flow * g.coef[batch, slope]
    for f in range(len(g.folds)):
        if g.folds[f, 1] >= 0:
            h.theta_bar[g.folds[f, 1]] += total(extra_bar[g.folds[f, 0]] * g.fold_weights[batch, f])
