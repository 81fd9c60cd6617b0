"""Plain text in cp1252, which Windows uses for redirected output."""

import ast
import io
import sys
from contextlib import redirect_stdout

import pytest
from generators import diary
from support import TESTS, couples, fit

import dyadmelsm as dm
from dyadmelsm.command_line.main import main
from dyadmelsm.output.tables.plain import spelled

PACKAGE = TESTS.parent / "dyadmelsm"
# Their signs go into figures and LaTeX, or are only looked for.
NEVER_PRINTED = (
    "output/plots/",
    "output/tables/latex.py",
    "output/tables/layout.py",
    "io/",
    "output/storage/format1_index.py",
)
FRAME = diary(0, couples=20, days=6, slope=-0.4)
FOREIGN = FRAME.replace({"role": {"F": "女", "M": "男"}}).rename(columns={"x": "złość"})


def printed(write, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)):
        write()
        sys.stdout.seek(0)
        return sys.stdout.read()


def test_all_our_own_text_is_in_cp1252():
    lacking = {}
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        if name.startswith(NEVER_PRINTED):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in set(nodes) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                text = (
                    spelled(node.value)
                    if name.startswith(("output/tables/", "families/"))
                    else node.value
                )
                if text.encode("cp1252", "ignore").decode("cp1252") != text:
                    lacking[name] = text
    assert lacking == {}


def test_tables_can_be_written_to_a_cp1252_file(tmp_path):
    data = couples(FRAME)
    fits = {f: dm.Model(f"y ~ {f} + (1 | person)", data).fit_ml() for f in ("1", "x")}
    (tmp_path / "tables.txt").write_text(str(dm.table(fits)), "cp1252")
    slope = fits["x"].summary().loc["x[F]", "estimate"]
    assert f" -{-slope:.2f}" in (tmp_path / "tables.txt").read_text("cp1252")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", [r"\u5973", r"\u7537", r"z\u0142o\u015b\u0107"]),
        ("ascii", [r"\u5973", r"\u7537", r"z\u0142o\u015b\u0107"]),
        ("utf-8", ["女", "男", "złość"]),
    ],
)
def test_users_own_letters_print_and_stay_distinct(encoding, names):
    fitted = fit(couples(FOREIGN), "y ~ `złość` + (1 | person)")
    data = couples(FOREIGN)
    models = (fitted.model, dm.APIM("y ~ `złość`", data))
    for shown in (data, data.describe(), *models, fitted.summary(), fitted.table()):
        text = printed(lambda shown=shown: print(shown), encoding)
        assert [name for name in names if name not in text] == []


def test_escapes_leave_a_tables_columns_in_line():
    tables = dm.Model("y ~ `złość` + (1 | person)", couples(FOREIGN)).fit_reml().table()
    lines = printed(lambda: print(tables), "cp1252").splitlines()
    first, second = (next(x for x in lines if x.startswith(f"  {t}")) for t in ("Intercept", "z"))
    assert first.index(".") == second.index(".")


@pytest.mark.parametrize(
    "command", [["describe"], ["fit", "--formula", "y ~ `złość`", "--method", "ml"]]
)
def test_the_command_line_prints_users_own_letters(command, tmp_path):
    FOREIGN.to_csv(tmp_path / "diary.csv", index=False)
    arguments = [
        *command,
        str(tmp_path / "diary.csv"),
        "--dyad=dyad",
        "--partner=role",
        "--day=day",
    ]
    codes = []
    text = printed(lambda: codes.append(main(arguments)), "cp1252")
    assert codes == [0]
    assert r"\u5973" in text
    assert "?" not in text
