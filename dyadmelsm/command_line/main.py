"""From arguments to an exit code."""

import io
import sys
import warnings
from collections.abc import Sequence

from dyadmelsm.command_line.arguments import parse

DONE, FAILED, NOT_CONVERGED, INTERRUPTED = 0, 1, 3, 130
_MISSING_OPTIONS = " Here, --missing CODE makes a value missing, and --trust COLUMN keeps them all."


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log file in an old encoding must not end a finished fit.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(arguments)
    try:
        from dyadmelsm.command_line import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            sound = getattr(commands, args.command)(args)
    except (ValueError, OSError) as error:
        options = _MISSING_OPTIONS if "missing={" in str(error) else ""
        print(f"dyadmelsm: error: {error}{options}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("dyadmelsm: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return DONE if sound else NOT_CONVERGED


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"dyadmelsm: warning: {message}", file=sys.stderr)
