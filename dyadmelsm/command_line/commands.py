"""Each command as calls of the package. It returns whether its result is sound."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import dyadmelsm as dm
from dyadmelsm._util.sources import remember_source
from dyadmelsm.command_line.arguments import BY_OUTCOME, OTHERS, SAMPLER
from dyadmelsm.display.sections import sections_text
from dyadmelsm.io.missing import codes_by_column, without_codes
from dyadmelsm.output.files import checked_target
from dyadmelsm.output.storage.kept_columns import kept_names
from dyadmelsm.output.text import fit_sections


def describe(args: Namespace) -> bool:
    data = _data(args)
    print(data, data.describe(args.columns), sep="\n\n")
    return True


def fit(args: Namespace) -> bool:
    _check_outputs(args)
    formula, options = (
        dm.Formula(*args.formula),
        _given(args, "priors", "distinguishable", "predictors", "interval"),
    )
    options |= {name: _by_outcome(x, formula) for name, x in _given(args, *BY_OUTCOME).items()}
    model = (dm.APIM if args.apim else dm.Model)(formula, _data(args), **options)
    kept_names(model._spec, args.keep)
    if not args.quiet:
        print(model, end="\n\n", flush=True)
    fitted = _estimated(model, args)
    # The fit is saved first, so that no later failure can lose it.
    failures = _failures([args.save], partial(fitted.save, keep=args.keep))
    shown = _given(args, "prob", "scale", "digits", "ddf")
    tables = fitted.table(**shown)
    failures |= _failures(args.table or [], tables.save)
    failures |= _failures([args.report], partial(fitted.report, **shown))
    if failures or not args.quiet:
        print(_printed(fitted, tables, args))
        for path in _outputs(args):
            if path not in failures:
                print(f"Wrote {path}")
    if failures:
        raise OSError(" ".join(failures.values()))
    return fitted.diagnostics.ok


def _printed(fitted: Any, tables: "dm.Tables", args: Namespace) -> str:
    """The summary; or the tables, if their scale or digits were chosen."""
    sections = fit_sections(fitted._results.tested_by(args.ddf), args.prob)
    if _given(args, "scale", "digits"):
        return f"{sections_text(sections[:1])}\n\n{tables}"
    return sections_text(sections)


def _by_outcome(given: dict[str, Any], formula: "dm.Formula") -> Any:
    """One value for all, or a dict that gives it to the outcomes without their own."""
    named = {name: value for name, value in given.items() if name != OTHERS}
    outcomes = [str(each.outcome) for each in formula.each]
    values = (dict.fromkeys(outcomes, given[OTHERS]) if OTHERS in given else {}) | named
    if named and (formula.equations or list(values) != outcomes):
        return values
    return values[outcomes[0]]


def _failures(paths: list[str | None], write: Callable[[str], None]) -> dict[str, str]:
    """Writes each file that can be written, and says why the others cannot."""
    found = {}
    for path in filter(None, paths):
        try:
            write(path)
        except (OSError, ValueError) as error:
            named = Path(path).name in str(error)
            found[path] = str(error) if named else f'Cannot write "{path}": {error}'
    return found


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _data(args: Namespace) -> Any:
    reading = _given(args, "sheet", "decimal")
    if not (args.dyad or args.person or args.wide):
        groups = dm.Formula(*args.formula).grouping_names
        return _trusted(dm.read_table(args.file, args.missing, ids=groups, **reading), args)
    ids = list(_given(args, "dyad", "person").values())
    source = args.file
    if reading or args.trust:
        source = _trusted(dm.read_table(args.file, ids=ids, **reading), args)
    keys = _given(args, "dyad", "partner", "person", "day", "beep", "time", "missing", "duplicates")
    keys |= _given(args, "tz", "day_starts", "shared")
    read: Any = partial(dm.DyadData.from_wide, **_members(args.wide)) if args.wide else dm.DyadData
    data = read(source, **keys)
    for other in args.join or ():
        data = data.join(other, missing=args.missing)
    return data.query(args.query) if args.query else data


def _trusted(frame: pd.DataFrame, args: Namespace) -> pd.DataFrame:
    """As after missing={column: []}."""
    return without_codes(frame, codes_by_column(frame, dict.fromkeys(args.trust or (), ()), ()))[0]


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
    from dyadmelsm.output.storage import fit_files
    from dyadmelsm.output.tables import build, collection

    check_probability(args.prob)
    build.Options(**_given(args, "scale", "digits"))
    for path in (args.file, *(args.join or ())):
        remember_source(Path(path).expanduser())
    endings = [(args.save, fit_files.ENDINGS), (args.report, page.ENDINGS)]
    targets = [checked_target(path, known) for path, known in endings if path is not None]
    targets += map(collection.checked_table_target, args.table or ())
    seen = set()
    for target in targets:
        if target.resolve() in seen:
            raise ValueError(f'"{target}" is named for two outputs. Give each its own file.')
        seen.add(target.resolve())
