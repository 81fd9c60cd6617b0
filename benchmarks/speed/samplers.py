"""Each sampler's run as the same few numbers.

`seconds` is warm-up and sampling, `ess` the least bulk ESS of the coefficients, SDs and
correlations, and `warm_up` the share of the gradients that the warm-up took.
"""

import warnings

from runner import since_launch, timed

# The peers run one chain on each core: more would take longer for the same ESS a second.
PEER_CHAINS = 2


def by_dyadmelsm(model, seed, **options):
    from dyadmelsm.engines.nuts import sampling

    # The pilot is the first step that is timed as sampling.
    run_pilot, started = sampling.run_pilot, []
    sampling.run_pilot = lambda posterior: started.append(since_launch()) or run_pilot(posterior)
    warnings.simplefilter("ignore")
    fit = model.fit(random_seed=seed, progressbar=False, **options)
    return {
        "ess": fit.summary()["ess_bulk"].min(),
        "seconds": fit.sampling["seconds"],
        "to_sampling": started[0],
        "to_table": since_launch(),
        "runs": len(started),
        "ok": fit.diagnostics.ok,
    }


def by_nutpie(build, names, seed, **options):
    """`build` returns a PyMC model."""
    import nutpie

    compiling, compiled = timed(lambda: nutpie.compile_pymc_model(build(), var_names=names))
    ready = since_launch()
    seconds, trace = timed(
        lambda: nutpie.sample(
            compiled, chains=PEER_CHAINS, seed=seed, progress_bar=False, **options
        )
    )
    warm_up, kept = (
        int(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats")
    )
    return {
        "ess": least_ess(trace["posterior"].to_dataset()[names]),
        "seconds": seconds,
        "compile": compiling,
        "to_sampling": ready,
        "warm_up": warm_up / (warm_up + kept),
        "divergences": int(trace["sample_stats"]["diverging"].sum()),
    }


def by_stan(program, data, names, seed, **options):
    from cmdstanpy import CmdStanModel

    tuned = {"stanc_options": {"O1": True}, "cpp_options": {"STAN_NO_RANGE_CHECKS": True}}
    compiling, model = timed(lambda: CmdStanModel(stan_file=program, force_compile=True, **tuned))
    options |= {"chains": PEER_CHAINS, "seed": seed, "show_progress": False, "save_warmup": True}
    seconds, fit = timed(lambda: model.sample(data, **options))
    steps = fit.draws(inc_warmup=True)[..., fit.column_names.index("n_leapfrog__")]
    return {
        "ess": least_ess(fit.draws_xr(names)),
        "seconds": seconds,
        "compile": compiling,
        # A compiled program is kept, as our kernels are.
        "to_sampling": 0.0,
        "warm_up": steps[: fit.num_draws_warmup].sum() / steps.sum(),
        "divergences": int(sum(fit.divergences)),
    }


def least_ess(draws):
    import arviz

    return min(float(each.min()) for each in arviz.ess(draws).data_vars.values())


def rate(result):
    return result["ess"] / result["seconds"]
