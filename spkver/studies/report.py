"""A sweep as tables and pictures, and the comparison of two runs."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path

import torch

from spkver.errors import InputError
from spkver.evaluation.confidence import Difference, compare
from spkver.evaluation.plots import FORMATS, rendered
from spkver.files import write_bytes, write_text
from spkver.settings.changes import one_of
from spkver.studies.labels import METRICS
from spkver.studies.markup import Rows, as_csv, as_html, as_latex, as_markdown, markdown
from spkver.studies.pivot import Pivot
from spkver.studies.results import Result
from spkver.studies.sweep import MEASURES, Cell, axes_of, read_cells, varying

_NOTES, _FAILURES = ["marked cell", "why"], ["run", "cause"]
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>TITLE</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .3rem .8rem; text-align: left; white-space: nowrap }
thead { border-top: 2px solid; border-bottom: 1px solid }
tbody { border-bottom: 2px solid; font-variant-numeric: tabular-nums }
img { max-width: 100%; margin: .5rem 1rem .5rem 0; vertical-align: top }
</style>
"""


def report(
    folder: str | Path,
    out: str | Path | None = None,
    pool: bool = False,
    *,
    metric: str = "eer",
    x: str | None = None,
    by: str | None = None,
) -> str:
    """Write the report of the runs under `folder`, by default to its `report`; return the page.

    The `metric` is drawn against the setting `x`, with a line for each value of the setting `by`.
    """
    one_of("metric", metric, tuple(METRICS))
    cells, out = read_cells(Path(folder), pool), Path(out or Path(folder, "report"))
    pivot, measure = Pivot(cells, metric, x, by), METRICS[metric]
    figures = pivot.figures() if any(cell.measures for cell in cells) else ()
    pictures = {stem: {k: rendered(figure, k) for k in FORMATS} for stem, figure in figures}
    for pattern in ("det-*", "line-*", *METRICS):
        for stale in (path for kind in FORMATS for path in out.glob(f"report-{pattern}.{kind}")):
            stale.unlink()
    for stem, files in pictures.items():
        for kind, content in files.items():
            write_bytes(out / f"{stem}.{kind}", content)

    caption = f"{measure.name}{' in percent' * bool(measure.unit)}"
    caption += "." if metric == "min_cllr" else ", with its 95% interval from resampling speakers."
    failures = [[cell.result.folders[0].name, cell.error] for cell in cells if cell.error]
    page, tidy = _markdown(pivot, caption, failures), _tidy(cells)
    drawings = {stem: files["svg"] for stem, files in pictures.items()}
    write_text(out / "report.csv", as_csv(tidy))
    write_text(out / "report.md", page + "".join(f"\n![{stem}]({stem}.png)\n" for stem in pictures))
    write_text(out / "report.tex", _latex(pivot, caption))
    write_text(
        out / "report.html", _html(Path(folder).resolve().name, pivot, caption, tidy, drawings)
    )
    return page


def paired(first: str | Path, second: str | Path, pool: bool = False) -> Difference:
    """The EER of the run in `first`, less that of the run in `second`, on the same trials."""
    ours, theirs = (_only_result(Path(folder), pool) for folder in (first, second))
    trials, others = ours.trials, theirs.trials
    if sorted(trials) != sorted(others):
        raise InputError(f"{first} and {second} scored different trials, so they cannot be paired")
    order, other_order = (
        sorted(range(len(listed)), key=listed.__getitem__) for listed in (trials, others)
    )
    scores = torch.empty_like(ours.scores)
    scores[order] = theirs.scores[other_order]
    return compare(ours.scores, scores, ours.key)


def _only_result(folder: Path, pool: bool) -> Result:
    cell, *others = read_cells(folder, pool)
    if others:
        raise InputError(f"{folder} holds {len(others) + 1} runs; name the folder of one")
    if cell.error:
        raise InputError(f"{folder} failed: {cell.error}")
    return cell.result


def _tidy(cells: Sequence[Cell]) -> list[list]:
    names = list(dict.fromkeys([*axes_of(cells), *varying(cells)]))
    rows = [
        [
            *cell.at(names),
            "failed" if cell.error else "finished",
            *(round(cell.measures[name], 4) if cell.measures else "" for name in MEASURES),
            "; ".join(cell.notes),
            cell.error,
            ";".join(map(str, cell.result.folders)),
        ]
        for cell in cells
    ]
    return [[*names, "status", *MEASURES, "note", "error", "folder"], *rows]


def _markdown(pivot: Pivot, caption: str, failures: Rows) -> str:
    blocks = ["# Results", caption]
    for title, grid in pivot.pages.items():
        blocks += [f"## {markdown(title)}"] * bool(title) + [as_markdown(pivot.table(grid))]
        blocks += [as_markdown([_NOTES, *notes])] if (notes := pivot.notes(grid)) else []
    blocks += ["## Failed", as_markdown([_FAILURES, *failures])] if failures else []
    return "\n\n".join(map(str.rstrip, blocks)) + "\n"


def _latex(pivot: Pivot, caption: str) -> str:
    tables = (
        as_latex(
            pivot.table(grid, True), f"{caption} {title}", [*map(": ".join, pivot.notes(grid))]
        )
        for title, grid in pivot.pages.items()
    )
    return "\n".join(["% Needs \\usepackage{booktabs}.\n", *tables])


def _html(name: str, pivot: Pivot, caption: str, tidy: Rows, drawings: dict[str, bytes]) -> str:
    """One file, which asks for nothing else."""
    blocks = [f"<h1>{escape(name)}</h1>", f"<p>{escape(caption)}</p>"]
    for title, grid in pivot.pages.items():
        blocks += [f"<h2>{escape(title)}</h2>"] * bool(title) + [as_html(pivot.table(grid, True))]
        if notes := pivot.notes(grid):
            blocks += ["<details><summary>Marked cells</summary>", as_html([_NOTES, *notes])]
            blocks += ["</details>"]
    blocks += ["<h2>Figures</h2>"] * bool(drawings)
    for stem, svg in drawings.items():
        blocks.append(
            f'<img alt="{stem}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
        )
    blocks += ["<h2>Every run</h2>", as_html(tidy)]
    return _PAGE.replace("TITLE", escape(name)) + "\n".join(blocks) + "\n"
