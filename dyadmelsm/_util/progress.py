"""Progress of a long job: a bar where someone watches, and a few whole lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

_FIRST_LINE_SECONDS = 4.0
# Their streams are no terminals, but they redraw a line as a terminal does.
_NOTEBOOKS = ("ipykernel", "marimo")


@contextmanager
def progress(
    label: str | None, total: int, done: int = 0, unit: str = "it"
) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the number done so far. Without a `label` nothing is shown."""
    if label is None or sys.stderr is None:
        yield lambda _: None
    elif sys.stderr.isatty() or type(sys.stderr).__module__.startswith(_NOTEBOOKS):
        from tqdm import tqdm

        with tqdm(total=total, initial=done, desc=label, unit=unit) as bar:
            yield lambda count: bar.update(count - bar.n)
    else:
        yield _log_writer(label, total, done, unit)


def _log_writer(label: str, total: int, done: int, unit: str) -> Callable[[int], None]:
    """A line each time the elapsed time has doubled, and one at the end: 16 in a day."""
    from tqdm import tqdm

    began, due, written = monotonic(), _FIRST_LINE_SECONDS, None

    def write(count: int) -> None:
        nonlocal due, written
        elapsed = monotonic() - began
        if count != written and (elapsed >= due or count == total):
            line = tqdm.format_meter(count, total, elapsed, 0, label, unit=unit, initial=done)
            print(line, file=sys.stderr, flush=True)
            due, written = 2 * elapsed, count

    return write
