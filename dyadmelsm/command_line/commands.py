"""Each command as calls of the package. It returns whether its result is sound."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import dyadmelsm as dm
from dyadmelsm.command_line.arguments import SAMPLER
from dyadmelsm.output.files import checked_target


def describe(args: Namespace) -> bool:
    data = _data(args)
    print(data, data.describe(args.columns), sep="\n\n")
    return True


def fit(args: Namespace) -> bool:
    _check_outputs(args)
    options = _given(args, "family", "link", "bounds", "step", "priors", "distinguishable")
    model = (dm.APIM if args.apim else dm.Model)(dm.Formula(*args.formula), _data(args), **options)
    if not args.quiet:
        print(model, end="\n\n", flush=True)
    fitted = _estimated(model, args)
    if args.save:
        fitted.save(args.save)
    shown = _given(args, "prob", "scale", "digits", "ddf")
    tables = fitted.table(**shown)
    for path in args.table or ():
        tables.save(path)
    if args.report:
        fitted.report(args.report, **shown)
    if not args.quiet:
        print(fitted, tables, sep="\n\n")
        for path in _outputs(args):
            print(f"Wrote {path}")
    return fitted.diagnostics.ok


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _data(args: Namespace) -> Any:
    reading = _given(args, "sheet", "decimal")
    if not (args.dyad or args.wide):
        return dm.read_table(args.file, args.missing, **reading)
    source: str | pd.DataFrame = dm.read_table(args.file, **reading) if reading else args.file
    keys = _given(args, "dyad", "partner", "person", "day", "beep", "time", "missing", "duplicates")
    read: Any = partial(dm.DyadData.from_wide, **_members(args.wide)) if args.wide else dm.DyadData
    data = read(source, **keys)
    for other in args.join or ():
        data = data.join(other, missing=args.missing)
    return data.query(args.query) if args.query else data


def _members(patterns: list[str]) -> dict[str, Any]:
    if "=" not in patterns[0]:
        return {"persons": patterns}
    partners: dict[str, list[str]] = {}
    for role, _, pattern in (text.partition("=") for text in patterns):
        partners.setdefault(role, []).append(pattern)
    return {"partners": partners}


def _estimated(model: "dm.Model", args: Namespace) -> Any:
    if args.method != "bayes":
        return getattr(model, f"fit_{args.method}")(**_given(args, "points", "correlation"))
    settings = _given(args, *SAMPLER)
    seed = settings.pop("seed", None)
    return model.fit(**settings, random_seed=seed, progressbar=not args.quiet)


def _outputs(args: Namespace) -> list[str]:
    return [path for path in (args.save, *(args.table or ()), args.report) if path is not None]


def _check_outputs(args: Namespace) -> None:
    """Before the fit, which may be long."""
    from dyadmelsm._util.draws import check_probability
    from dyadmelsm.output.report import page
    from dyadmelsm.output.tables import build, collection

    check_probability(args.prob)
    build.Options(scale=args.scale, digits=args.digits)
    endings = [(args.save, (".nc",)), (args.report, page.ENDINGS)]
    endings += [(path, collection.ENDINGS) for path in args.table or ()]
    inputs = [Path(path).expanduser() for path in (args.file, *(args.join or ()))]
    seen = set()
    for target in (checked_target(path, known) for path, known in endings if path is not None):
        if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
            raise ValueError(f'"{target}" holds your data, and would be lost. Choose another name.')
        if target.resolve() in seen:
            raise ValueError(f'"{target}" is named for two outputs. Give each its own file.')
        seen.add(target.resolve())
