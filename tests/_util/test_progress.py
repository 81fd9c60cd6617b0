"""A bar for those who watch, and few lines for a log."""

import io
import sys

import pytest

from dyadmelsm._util import progress as module
from dyadmelsm._util.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def test_a_day_of_work_writes_sixteen_whole_lines_to_a_log(capsys, monkeypatch):
    second, day = 0, 24 * 3600
    monkeypatch.setattr(module, "monotonic", lambda: second)
    with progress("Power", day) as show_done:
        for second in range(1, day + 1):
            show_done(second)
        show_done(day)
    log = capsys.readouterr().err
    assert "\r" not in log
    assert log.isascii()
    assert len(log.splitlines()) == 16
    assert log.splitlines()[-1].startswith("Power: 100% 86400/86400 [24:00:00<00:00")


def test_a_job_that_is_interrupted_is_not_logged_as_done(capsys):
    with pytest.raises(KeyboardInterrupt), progress("Power", 10, done=3) as show_done:
        show_done(9)
        raise KeyboardInterrupt
    assert "100%" not in capsys.readouterr().err


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_a_bar_is_redrawn_where_someone_watches(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    with progress("Power", 10, done=3) as show_done:
        show_done(10)
    first, *_, last = sys.stderr.getvalue().lstrip("\r").split("\r")
    assert "| 3/10" in first
    assert "| 10/10" in last


def test_nothing_is_written_without_a_label_or_a_stream(capsys, monkeypatch):
    with progress(None, 1) as show_done:
        show_done(1)
    monkeypatch.setattr(sys, "stderr", None)
    with progress("Power", 1) as show_done:
        show_done(1)
    assert tuple(capsys.readouterr()) == ("", "")
