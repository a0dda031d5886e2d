"""Running a table of the thesis, and setting ours beside the published figures."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from spkver.errors import ShortOfDataError, UnreadError
from spkver.evaluation.confidence import Key, compare, interval
from spkver.evaluation.metrics import Roc
from spkver.evaluation.plots import det_figure, rendered
from spkver.files import discard_aside, set_aside, write_bytes, write_text
from spkver.pipeline.effects import ignored_settings
from spkver.pipeline.evaluation import evaluate
from spkver.pipeline.task import Task
from spkver.scoring.fusion import sum_fusion
from spkver.scoring.trials import REJECTED, reject_nan
from spkver.settings import METHOD, Settings
from spkver.settings.changes import differences, flattened
from spkver.settings.presets import preset
from spkver.studies.markup import as_csv, as_markdown, markdown
from spkver.studies.results import Result
from spkver.studies.thesis import FINDINGS, TABLES, Entry, Finding, Table
from spkver.systems.methods import Design

_COHORT = 20
_EVERYTHING = tuple(vars(Settings()))
_RATES: dict[str, Callable[[Roc], Tensor]] = {
    "eer": Roc.equal_error_rate,
    "fr_at_1_fa": Roc.misses_at,
}


class Outcome(NamedTuple):
    value: float | None = None
    bounds: tuple[float, float] | None = None
    note: str = ""  # what the data could not fill
    scores: Tensor | None = None
    key: Key | None = None


def tables_for(changes: Mapping[str, Any]) -> list[str]:
    """Those that `all` stands for: YOHO has all but Table 10, and BioSec only that."""
    settings = Settings().updated(changes)
    if settings.protocol.dir or settings.protocol.name in ("fold1", "fold2"):
        return list(TABLES)
    biosec = Path(settings.corpus.root or "").is_file()
    return [name for name, table in TABLES.items() if (table.protocol == "biosec") == biosec]


def reproduce_tables(names: Sequence[str], changes: Mapping[str, Any]) -> Iterator[str]:
    """Write each one's `NAME.md`, `NAME.csv` and DET figures to `out`, and yield its Markdown.

    `changes` say where the data is, and may alter the thesis's settings. `protocol.dir=A,B` pools.
    """
    changes = flattened(changes)
    base = Settings().updated(preset("experiment", "thesis")).updated(changes)
    _check_effects(names, base, changes)
    outputs = {name: _outputs(Path(base.out), name) for name in names}
    set_aside(path for paths in outputs.values() for path in paths)
    for name in names:
        yield _reproduce(name, _overridden(TABLES[name], changes), base)
        discard_aside(outputs[name])


def _outputs(out: Path, name: str) -> list[Path]:
    files = [*out.glob(f"{name}.*"), *out.glob(f"{name}-*.png*")]
    paths = (Path(str(file).removesuffix(".old")) for file in files)
    return [path for path in paths if path.suffix in (".md", ".csv", ".png")]


def _axes(table: Table) -> list[str]:
    """The settings in which its cells differ."""
    cells = [flattened(cell.changes) for cell in table.cells if cell.leak != "fusion"]
    names = dict.fromkeys(name for cell in cells for name in cell)
    return [name for name in names if any(cell.get(name) != cells[0].get(name) for cell in cells)]


def _overridden(table: Table, changes: Mapping[str, Any]) -> Table:
    """The user's value replaces one that all cells share."""
    shared = {name: value for name, value in changes.items() if name not in _axes(table)}
    cells = [cell._replace(changes=flattened(cell.changes)) for cell in table.cells]
    for cell in cells:
        cell.changes.update({name: shared[name] for name in cell.changes if name in shared})
    return table._replace(cells=cells)


def _check_effects(names: Sequence[str], base: Settings, changes: Mapping[str, Any]) -> None:
    """Refuse a change to what a table varies, and one that no cell reads."""
    cells = []
    for name in names:
        for axis in filter(changes.__contains__, _axes(TABLES[name])):
            raise UnreadError(f"{axis} cannot be set: the cells of {name} each have their own")
        cells += [
            base.updated(cell.changes)
            for cell in _overridden(TABLES[name], changes).cells
            if cell.leak != "fusion"
        ]
    ignored = (ignored_settings(cell, given=changes, swept=_EVERYTHING) for cell in cells)
    for setting in set(changes).intersection(*ignored):
        raise UnreadError(f"{setting} has no effect on {' or '.join(names)}")


def _reproduce(name: str, table: Table, base: Settings) -> str:
    folds = _folds(base, table)
    outcomes: list[Outcome] = []
    for cell in tqdm(table.cells, name, disable=None, leave=False):
        try:
            outcomes.append(_fused(outcomes) if cell.leak == "fusion" else _run(name, cell, folds))
        except ShortOfDataError as error:
            outcomes.append(Outcome(note=str(error)))

    out, cells = Path(base.out), list(zip(table.cells, outcomes, strict=True))
    pictures = _pictures(name, table, cells)
    for file, picture in pictures.items():
        write_bytes(out / file, picture)
    head = ["row", "column", "ours", "low", "high", "published", "note"]
    rows = [[c.row, c.column, *_rounded(o), c.published, o.note] for c, o in cells]
    write_text(out / f"{name}.csv", as_csv([head, *rows]))
    page = _page(name, table, cells, folds)
    write_text(
        out / f"{name}.md", page + "".join(f"\n![DET curves]({file})\n" for file in pictures)
    )
    return page


def pooled_folds(base: Settings) -> list[Settings]:
    """Settings for each folder of `protocol.dir=A,B`."""
    folder = base.protocol.dir
    folders = [folder] if not folder or Path(folder).exists() else folder.split(",")
    return [base.updated({"protocol.dir": each}) for each in folders]


def _folds(base: Settings, table: Table) -> list[Settings]:
    """With no protocol, folders that are not Kaldi's are taken for YOHO and TIMIT."""
    if base.protocol.dir or base.protocol.name:
        folds = pooled_folds(base)
    else:
        changes = {"protocol.name": table.protocol}
        for group, layout in (("corpus", "yoho"), ("background", "timit")):
            corpus = getattr(base, group)
            if (
                corpus.root
                and Path(corpus.root).is_dir()
                and not Path(corpus.root, "wav.scp").exists()
            ):
                changes[f"{group}.layout"] = corpus.layout or layout
        folds = [base.updated(changes)]
    if table.protocol != "yoho_tnorm" or base.cohort.size:
        return folds
    sizes = (len(Task.read(fold).protocol.cohort) for fold in folds)
    return [
        fold.updated({"cohort.size": min(_COHORT, n)}) for fold, n in zip(folds, sizes, strict=True)
    ]


def _run(name: str, cell: Entry, folds: Sequence[Settings]) -> Outcome:
    folders = []
    for index, fold in enumerate(folds, 1):
        label = _slug(f"{cell.row} {cell.column}" + f" fold {index}" * (len(folds) > 1))
        settings = fold.updated({**cell.changes, "out": Path(fold.out, "runs", name, label)})
        if cell.leak == "ubm":
            settings = settings.updated(
                {"background": settings.corpus, "protocol.allow_overlap": True}
            )
        evaluate(settings, swept=_EVERYTHING)
        folders.append(Path(settings.out))

    result = Result(folders)
    note = f"the speech fills {' and '.join(result.shortages)}" if result.shortages else ""
    if cell.measure in _RATES:
        return _measured(result.scores, result.key, cell.measure, note)
    values = [figures["identification"][cell.measure] for figures in result.figures]
    return Outcome(sum(values) / len(values), note=note)


def _measured(scores: Tensor, key: Key, measure: str, note: str) -> Outcome:
    value = 100 * float(_RATES[measure](Roc.of(scores, key.targets)))
    return Outcome(value, interval(scores, key, _RATES[measure]), note, scores, key)


def _fused(members: Sequence[Outcome]) -> Outcome:
    """The published way, with the statistics of the evaluation's own impostors."""
    columns, key = (
        [member.scores for member in members if member.scores is not None],
        members[0].key,
    )
    if key is None or len(columns) < len(members):
        return Outcome(note=members[0].note)
    scores = torch.stack(columns, 1)
    scores = scores.where(scores > REJECTED, torch.nan)
    return _measured(
        reject_nan(sum_fusion(scores, key.targets)(scores)), key, "eer", members[0].note
    )


def _rounded(outcome: Outcome) -> list[float | None]:
    return [
        number if number is None else round(number, 2)
        for number in (outcome.value, *(outcome.bounds or [None] * 2))
    ]


def _page(
    name: str, table: Table, cells: list[tuple[Entry, Outcome]], folds: list[Settings]
) -> str:
    notes = list(dict.fromkeys(outcome.note for _, outcome in cells if outcome.note))
    head, body = ["", "", "Ours", "95% interval", "Thesis", "Note"], []
    for cell, (value, bounds, note, *_) in cells:
        ours = "n/a" if value is None else f"{value:.2f}"
        spread = "{:.1f} to {:.1f}".format(*bounds) if bounds else ""
        number = notes.index(note) + 1 if note else ""
        body.append([cell.row, cell.column, ours, spread, cell.published or "", number])
    columns = list(dict.fromkeys(cell.column for cell in table.cells))
    for row, *figures in table.others:
        body += [[row, c, "", "", f, ""] for c, f in zip(columns, figures, strict=True) if f]

    protocols = " and ".join(
        fold.protocol.name or Path(fold.protocol.dir or "").name for fold in folds
    )
    cohort = f", with a cohort of {folds[0].cohort.size}" if folds[0].cohort.size else ""
    source = "BioSec" if table.protocol == "biosec" else "YOHO"
    paragraphs = [
        f"# {re.sub('(?<=[a-z])(?=[0-9])', ' ', name).capitalize()}. {table.title}",
        markdown(f"Measured on {Path(folds[0].corpus.root or '').name} ({protocols}){cohort}."),
        f"The system: {_system(table, folds[0])}.",
        f"Figures are in percent. The thesis's are on {source}.",
        table.notes,
        as_markdown([head, *body]).rstrip(),
        *(f"Note {number}: {markdown(note)}." for number, note in enumerate(notes, 1)),
        _findings(FINDINGS.get(name, []), {(c.row, c.column): outcome for c, outcome in cells}),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _system(table: Table, base: Settings) -> str:
    """As overrides: what all cells share, and then what they vary."""
    axes, thesis = _axes(table), Settings().updated(preset("experiment", "thesis"))
    first = Design.of(base.updated(table.cells[0].changes)).settings
    shared = {"system": first.system} | differences(first, thesis)
    shown = [n for n in shared if n.partition(".")[0] in (*METHOD, "enrollment") and n not in axes]
    overrides = " ".join(["experiment=thesis", *(f"{name}={shared[name]}" for name in shown)])
    varied = dict.fromkeys("frontend" if a.startswith("frontend") else a for a in axes)
    return f"`{overrides}`" + f", varying {', '.join(f'`{name}`' for name in varied)}" * bool(axes)


def _findings(findings: Sequence[Finding], outcomes: dict[tuple[str, str], Outcome]) -> str:
    """Each by a paired test, in which both systems meet the same resampled speakers."""
    rows = [["The thesis found that", "Difference in EER here", "p", "Verdict"]]
    for claim, *entries in findings:
        better, worse = (outcomes[entry] for entry in entries)
        if better.scores is None or worse.scores is None or better.key is None:
            rows.append([claim, "n/a", "", "too little speech to try"])
            continue
        gap = compare(better.scores, worse.scores, better.key)
        verdict = "not shown" if gap.p_value >= 0.05 else "held" if gap.points < 0 else "reversed"
        spread = "{:+.2f} ({:+.1f} to {:+.1f})".format(*gap)
        rows.append([claim, spread, f"{gap.p_value:.3f}", verdict])
    return as_markdown(rows).rstrip() if findings else ""


def _pictures(name: str, table: Table, cells: list[tuple[Entry, Outcome]]) -> dict[str, bytes]:
    """One figure for a small table; for a large one, a figure for each row, as in the thesis."""
    figures: dict[str, dict[str, Roc]] = {}
    for cell, outcome in cells:
        if cell.measure == "eer" and outcome.scores is not None and outcome.key:
            apart = cell.row if len(cells) > 6 else ""
            label = cell.column if apart else f"{cell.row}, {cell.column}".removesuffix(", EER")
            label += " *" * bool(outcome.note)
            figures.setdefault(apart, {})[label] = Roc.of(outcome.scores, outcome.key.targets)
    title = table.title.removesuffix(": EER")
    pictures = {}
    for row, curves in figures.items():
        heading = f"{title}, {row}" if row else title
        if any(label.endswith("*") for label in curves):
            heading += "\n* fewer Gaussians or classes than asked"
        pictures[f"{_slug(f'{name} {row}')}.png"] = rendered(det_figure(curves, heading))
    return pictures


def _slug(text: str) -> str:
    return re.sub(r"\W+", "-", text.lower()).strip("-")
