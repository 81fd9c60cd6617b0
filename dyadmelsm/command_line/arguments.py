"""The options. Nothing heavy is imported here, so that --help answers at once."""

from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any

import dyadmelsm

SAMPLER = ("seed", "draws", "tune", "chains", "cores", "target_accept", "max_treedepth")
BY_OUTCOME, OTHERS = ("family", "link", "bounds", "step"), ""
_OF_METHOD = {
    "bayes": (*SAMPLER, "priors"),
    "reml": ("ddf",),
    "ml": ("ddf", "points"),
    "gee": ("correlation",),
}
_OF_PAIRS = ("partner", "day", "beep", "time", "tz", "day_starts", "duplicates", "join", "query")
_EXIT_CODES = "Exit codes: 0 done, 1 an error, 2 wrong options, 3 the fit has not converged."


def parse(arguments: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(
        "dyadmelsm", description="Models for couples and other pairs.", epilog=_EXIT_CODES
    )
    parser.add_argument("--version", action="version", version=dyadmelsm.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    describe = _command(commands, "describe", "who answered when, and how each column varies")
    describe.add_argument("--columns", nargs="+", metavar="COLUMN", help="only these columns")
    fit = _command(commands, "fit", "fit a model, and write its tables and report")
    _add_model(fit)
    _add_estimation(fit)
    _add_output(fit)
    args = parser.parse_args(arguments)
    if problem := _data_problem(args) or _method_problem(args) or _output_problem(args):
        commands.choices[args.command].error(problem)
    return args


def _command(commands: Any, name: str, purpose: str) -> ArgumentParser:
    parser = commands.add_parser(
        name,
        help=purpose,
        description=f"{purpose.capitalize()}.",
        usage="%(prog)s FILE [options]",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("file", metavar="FILE", help="CSV, Excel, SPSS, Stata, SAS, Parquet or R")
    _add_data(parser)
    return parser


def _add_data(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    for word, meaning in {
        "dyad": "the couple",
        "partner": "the role that tells members apart",
        "person": "the member, where there is no role; without --dyad, the individual",
        "day": "the day, as whole numbers or dates",
        "beep": "the prompt within a day",
        "time": "when a prompt was due, sent or answered, in place of day and beep",
    }.items():
        add(f"--{word}", metavar="COLUMN", help=meaning)
    add(
        "--shared",
        type=_sharing,
        metavar="ROLE",
        help="whether an id of --person in several couples is one person: yes, no, or in this role",
    )
    add("--tz", metavar="ZONE", help="the study's time zone, such as America/New_York")
    add("--day-starts", type=_code, metavar="HOUR", help="when a day starts, as 4 or 04:30")
    add(
        "--wide",
        action="append",
        metavar="[ROLE=]PATTERN",
        help="for one row a couple, each member's columns, as in woman=W_{var}; give it for both",
    )
    add("--missing", action="extend", nargs="+", type=_code, metavar="CODE", help="such as -99")
    add(
        "--trust", action="extend", nargs="+", metavar="COLUMN", help="its values are all true ones"
    )
    add("--duplicates", choices=["error", "first", "last"], help="which of two such rows to keep")
    add("--sheet", help="the sheet of a workbook, or the data frame of an R file")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a text file's decimal mark")
    add("--join", action="append", metavar="FILE", help="add its columns, matched on the keys")
    add("--query", metavar="CONDITION", help='keep the rows that meet it, as in "day <= 14"')


class _ByOutcome(Action):
    """Gathers a dict by outcome, in which `OTHERS` has a value that names none. `const` reads one."""

    def __call__(
        self, parser: ArgumentParser, args: Namespace, words: Any, flag: str | None = None
    ) -> None:
        outcome, _, first = words[0].rpartition("=") if words else (OTHERS, "", "")
        try:
            values = tuple(map(self.const, [first, *words[1:]])) if words else (False,)
        except ArgumentTypeError as error:
            raise ArgumentError(self, str(error)) from None
        given = getattr(args, self.dest) or {}
        if (outcome := outcome.strip()) in given:
            whose = f'"{outcome}"' if outcome else "all outcomes"
            other = "--bounds or --exact" if self.dest == "bounds" else flag
            raise ArgumentError(self, f"not allowed with another {other} for {whose}")
        setattr(args, self.dest, given | {outcome: values if len(values) > 1 else values[0]})


def _add_model(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    add = group.add_argument
    add(
        "--formula",
        action="append",
        required=True,
        help='the mean, as in "y ~ x + (1 | person)"; then again for sigma, rho, tau_mu, tau_sigma, '
        "or another outcome",
    )
    add("--apim", action="store_true", help="add the partner terms and the dependence")
    for name, read, values, meaning in (
        ("family", str, ["FAMILY"], "the distribution, as in dm.Model; gaussian by default"),
        ("link", str, ["LINK"], "logit or probit, for binary and ordinal outcomes"),
        ("bounds", _end, ["LOW", "HIGH"], "censor there; or none"),
        ("step", _step, ["STEP"], "the distance between a scale's answers, or 0 for exact ones"),
    ):
        shown = (f"[OUTCOME=]{values[0]}", *values[1:])
        add(
            f"--{name}",
            action=_ByOutcome,
            nargs=len(values),
            const=read,
            metavar=shown,
            help=meaning,
        )
    add(
        "--exact",
        dest="bounds",
        action=_ByOutcome,
        nargs=0,
        help="read no steps or ends, for each outcome without --bounds of its own",
    )
    add("--predictors", choices=["latent", "observed"], help="observed takes means as nlme does")
    add(
        "--interval",
        type=lambda text: text != "steps" and text,
        help="with --time: report lags for this interval, such as 1h; steps counts prompts",
    )
    add("--priors", choices=["rast-ferrer"], help="the paper's priors, in place of the defaults")
    roles = group.add_mutually_exclusive_group()
    for name, meaning in (("distinguishable", "each role has"), ("exchangeable", "both share")):
        roles.add_argument(
            f"--{name}",
            dest="distinguishable",
            action="store_const",
            const=name == "distinguishable",
            help=f"{meaning} one set of parameters",
        )


def _add_estimation(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("estimation").add_argument
    add("--method", choices=list(_OF_METHOD), default="bayes", help="by default bayes")
    for name, meaning in {
        "seed": "the same seed gives the same draws",
        "draws": "draws kept in each chain (1,000, and more if needed)",
        "tune": "warm-up draws in each chain",
        "chains": "chains (4)",
        "cores": "chains that run at once",
        "max-treedepth": "the sampler's limit on doublings (10)",
        "points": "quadrature points for ml; 1 is the Laplace approximation",
    }.items():
        add(f"--{name}", type=int, metavar="N", help=meaning)
    add("--target-accept", type=float, metavar="P", help="the sampler's acceptance rate")
    add("--ddf", choices=["kenward-roger", "satterthwaite"], help="for reml and ml")
    add("--correlation", choices=["exchangeable", "independence"], help="for gee")


def _add_output(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--report", metavar="FILE.html", help="one page with the whole analysis")
    add("--table", action="append", metavar="FILE", help=".docx, .xlsx, .tex, .html or .md")
    add("--save", metavar="FILE.nc", help="the fit and its model's columns, for dm.load")
    add("--keep", action="extend", nargs="+", metavar="COLUMN", help="more columns for --save")
    add("--prob", type=float, default=0.95, metavar="P", help="of the intervals (0.95)")
    add("--scale", help="log-sd (default), sd-ratio or log-variance")
    add("--digits", type=int, metavar="N", help="decimals in tables (2)")
    add("--quiet", action="store_true", help="print only warnings and errors")


def _code(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _sharing(text: str) -> bool | str:
    return {"yes": True, "true": True, "no": False, "false": False}.get(text.lower(), text)


def _end(text: str) -> float | None:
    end = _code(text)
    if isinstance(end, str) and end.lower() != "none":
        raise ArgumentTypeError(f'"{text}" is neither a number nor none')
    return None if isinstance(end, str) else end


def _step(text: str) -> float:
    if isinstance(step := _code(text), str):
        raise ArgumentTypeError(f'"{text}" is not a number')
    return step


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _data_problem(args: Namespace) -> str:
    if args.shared is not None and not (args.dyad and args.person):
        return "--shared says how ids are read across couples. Give --dyad and --person."
    if args.wide:
        if args.partner or args.person:
            return "--wide names the members itself. Leave out --partner and --person."
        if len({"=" in pattern for pattern in args.wide}) > 1:
            return "Give each --wide a role, as in woman=W_{var}, or none of them."
    elif not (args.dyad or args.person):
        needing = [_flag(name) for name in _OF_PAIRS if getattr(args, name) is not None]
        needing += ["--apim"] * getattr(args, "apim", False)
        needing += ["describe"] * (args.command == "describe")
        if needing:
            return f"{needing[0]} needs the couples. Name their column with --dyad."
    return ""


def _method_problem(args: Namespace) -> str:
    """An option either takes effect or is refused."""
    for method, names in _OF_METHOD.items() if args.command == "fit" else ():
        for name in names:
            if getattr(args, name) is not None and name not in _OF_METHOD[args.method]:
                return f"{_flag(name)} goes with --method {method}, not {args.method}."
    return ""


def _output_problem(args: Namespace) -> str:
    if args.command == "fit" and args.keep and not args.save:
        return "--keep names columns for the saved fit. Give --save as well."
    return ""
