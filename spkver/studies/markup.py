"""Tables as CSV, Markdown, LaTeX and HTML, in which any text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from html import escape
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


def as_latex(rows: Rows, caption: str, notes: Sequence[str] = ()) -> str:
    """A float for the package booktabs."""
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in rows)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{_latex(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\toprule", head, r"\midrule"]
    lines += [*body, r"\bottomrule", r"\end{tabular}"]
    lines += [rf"\par{{\footnotesize {_latex(note)}}}" for note in notes]
    return "\n".join([*lines, r"\end{table}", ""])


def as_html(rows: Rows) -> str:
    head, *body = ([escape(_line(cell)) for cell in row] for row in rows)
    lines = ["<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in body]
    heads = "".join(f"<th>{cell}</th>" for cell in head)
    return f"<table><thead><tr>{heads}</tr></thead><tbody>{''.join(lines)}</tbody></table>"


def _latex(value: Any) -> str:
    return _line(value).translate(str.maketrans(_LATEX))


def _line(value: Any) -> str:
    return " ".join(str(value).split())
