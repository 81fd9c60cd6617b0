"""Tables as LaTeX: a file that compiles by itself, and that a manuscript can \\input."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from dyadmelsm.output.tables.layout import GAP, INDENT, Page, pages, width_of
from dyadmelsm.output.tables.pictures import Part, Picture, numbered
from dyadmelsm.output.tables.record import POWER, Cell, Row, exponent

_OPENING = r"""% This file compiles by itself. To \input it, load the packages below in your preamble.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\dmfinish{}
\else
  \documentclass{article}
  \usepackage[T1]{fontenc}
  \usepackage{lmodern,array,booktabs,longtable,pdflscape}
  \usepackage[margin=1in]{geometry}
  \def\dmfinish{\end{document}}
  \begin{document}
\fi
% A character that pdflatex lacks is shown by its code. lualatex takes it from your font.
\DeclareRobustCommand{\dmchar}[2]{\ifdefined\Umathcode#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}
% Type of 10 points, or smaller if the table, so many tenths of an em wide, needs it.
\def\dmfit#1{\dimen0=\dimexpr\linewidth*10/#1\relax\ifdim\dimen0>10pt\dimen0=10pt\fi
  \edef\dmem{\the\dimen0}\fontsize{\dmem}{\dimexpr\dmem*5/4\relax}\selectfont}
"""
_SIGNS = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    **{c: f"{{{c}}}" for c in "[]*-"},
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "–": "--{}",
    "—": "---{}",
    "−": "$-$",
    "×": r"$\times$",
    "∞": r"$\infty$",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "²": "$^2$",
    "ς": r"$\varsigma$",
}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER ([A-Z]+)$")
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
_LONG_WORD, _ROWS_ON_A_PAGE = 14, 20


def as_latex(parts: Sequence[Part], figure_files: Sequence[str]) -> str:
    blocks = []
    for number, part in numbered(parts):
        if isinstance(part, Picture):
            blocks.append("\n".join(_figure(part, figure_files[number - 1])))
        else:
            blocks += ["\n".join(_table(page)) for page in pages(part)]
    opening = _OPENING.replace("pdflscape", "pdflscape,graphicx") if figure_files else _OPENING
    return "\n\n".join([opening, *blocks, "\\dmfinish\n"])


def _figure(picture: Picture, file: str) -> Iterator[str]:
    width = f"{picture.inches()[0]:.2f}in"
    yield r"\begin{figure}[htbp]"
    yield f"\\caption{{{escaped(picture.title)}}}\\medskip\\centering"
    yield f"\\dimen0={width}\\relax\\ifdim\\dimen0>\\linewidth\\dimen0=\\linewidth\\fi\\edef\\dmwide{{\\the\\dimen0}}"
    yield f"\\includegraphics[width=\\dmwide,height=0.85\\textheight,keepaspectratio]{{{file}}}"
    yield r"\end{figure}"


def escaped(text: str) -> str:
    words = unicodedata.normalize("NFC", text).split(" ")
    return " ".join(_power(word) or "".join(_breakable(word)) for word in words)


def _power(word: str) -> str:
    """pdflatex has only some raised digits."""
    if not (found := POWER.search(word)):
        return ""
    before, after = escaped(word[: found.start()]), escaped(word[found.end() :])
    return f"{before}$^{{{exponent(found)}}}${after}"


def _breakable(word: str) -> Iterator[str]:
    """A long term, which has no spaces, may break at its brackets, or else anywhere."""
    since = 0
    for character in word:
        yield _character(character)
        since += 1
        if len(word) > _LONG_WORD and (character in "(_[" or since > _LONG_WORD):
            yield r"\allowbreak{}"
            since = 0


def _character(character: str) -> str:
    if character in _SIGNS or character.isascii():
        return _SIGNS.get(character, character)
    base, *accents = list(unicodedata.normalize("NFD", character))
    if greek := _GREEK.match(unicodedata.name(base, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        if "Α" <= base <= "ω":
            macro = f"\\{name if greek[1] == 'SMALL' else name.capitalize()}"
            letter = f"\\mathrm{{{_LIKE_LATIN[base]}}}" if base in _LIKE_LATIN else macro
            letter = "o" if base == "ο" else letter
            return f"$\\acute{{{letter}}}$" if "\u0301" in accents else f"${letter}$"
    return f"\\dmchar{{{character}}}{{{ord(character):04X}}}"


def _em(width: float) -> str:
    return f"{width:.2f}\\dimexpr\\dmem\\relax"


def _column(width: float, align: str) -> str:
    return f">{{\\{align}\\arraybackslash}}p{{{_em(width - GAP)}}}"


def _table(page: Page) -> Iterator[str]:
    sheet = page.sheet
    columns = _column(page.labels, "raggedright")
    for width, heading in zip(page.columns, sheet.head[-1].cells, strict=True):
        columns += (
            _column(width, "raggedright") if heading.left else f"w{{r}}{{{_em(width - GAP)}}}"
        )
    title, head = escaped(sheet.title), list(_head(page))
    yield r"\begin{landscape}" if page.turned else r"\begingroup"
    if page.continued:
        yield r"\addtocounter{table}{-1}"
    yield f"\\dmfit{{{10 * page.width + 1:.0f}}}\\setlength{{\\tabcolsep}}{{{_em(GAP / 2)}}}"
    yield r"\setlength{\LTcapwidth}{\linewidth}"
    yield f"\\begin{{longtable}}{{{columns}}}"
    again = f"\\caption[]{{{title} (continued)}}\\\\"
    yield from [again if page.continued else f"\\caption{{{title}}}\\\\", *head, r"\endfirsthead"]
    yield from [again, *head, r"\endhead", r"\bottomrule", r"\endfoot", r"\bottomrule"]
    if sheet.note:
        yield r"\addlinespace"
        yield _across(page, f"\\emph{{Note.}} {escaped(sheet.note)}") + r"\\"
    yield r"\endlastfoot"
    # A starred row stays with the next, so a table that fits a page is not parted.
    kept = "*" if len(sheet.body) <= _ROWS_ON_A_PAGE else ""
    for row in sheet.body:
        if row.cells:
            indent = f"\\leftskip={INDENT}em\\relax " if sheet.has_sections else ""
            yield indent + _row(row, page) + kept
        else:
            yield r"\noalign{\nobreak\vskip\defaultaddspace}" if kept else r"\addlinespace"
            yield _across(page, f"\\emph{{{escaped(row.label)}}}") + r"\\*"
    yield r"\end{longtable}"
    yield r"\end{landscape}" if page.turned else r"\endgroup"


def _head(page: Page) -> Iterator[str]:
    *spanners, names = page.sheet.head
    if page.sheet.warning:
        yield _across(page, f"\\textbf{{{escaped(page.sheet.warning)}}}") + r"\\"
    yield r"\toprule"
    for row in spanners:
        yield _row(row, page)
        yield "".join(f"\\cmidrule(lr){{{at + 2}-{at + 1 + c.span}}}" for at, c in row.placed())
    yield from [_row(names, page), r"\midrule"]


def _across(page: Page, text: str) -> str:
    column = _column(page.width, "raggedright")
    return f"\\multicolumn{{{page.sheet.size + 1}}}{{{column}}}{{{text}}}"


def _row(row: Row, page: Page) -> str:
    cells = (_cell(cell, sum(page.columns[at : at + cell.span])) for at, cell in row.placed())
    return " & ".join([escaped(row.label), *cells]) + r" \\"


def _cell(cell: Cell, width: float) -> str:
    text = escaped(cell.text)
    text = f"\\textbf{{{text}}}" if cell.bold else text
    if cell.span > 1 or width_of(cell.text) > width:
        column = _column(width, "raggedright" if cell.left else "centering")
        return f"\\multicolumn{{{cell.span}}}{{{column}}}{{{text}}}"
    return text
