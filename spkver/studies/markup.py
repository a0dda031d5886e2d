"""Tables as CSV, Markdown and LaTeX, in which any text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

Rows = Sequence[Sequence[Any]]
"""A header, and then the body."""

_LATEX = {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"†": r"\dag{}", "‡": r"\ddag{}"},
    **{"*": "{*}", **{sign: "\\" + sign for sign in "&%$#_{}"}},
}


def as_csv(rows: Rows) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            "'" + cell if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue()


def as_markdown(rows: Rows) -> str:
    head, *body = ([markdown(cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *body])


def markdown(value: Any) -> str:
    """An underscore inside a word is only an underscore."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _line(value))


def as_latex(rows: Rows) -> str:
    head, *body = (
        " & ".join(_line(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
        for row in rows
    )
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", head, r"\hline", *body]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _line(value: Any) -> str:
    return " ".join(str(value).split())
