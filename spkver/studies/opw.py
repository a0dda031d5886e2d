"""The two tables of Casar and Fonollosa's paper on weighting the observation probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from spkver.data.augmentation import copy_of
from spkver.errors import ShortOfDataError
from spkver.evaluation.plots import rendered
from spkver.evaluation.words import Verdicts, WordErrors
from spkver.files import discard_aside, set_aside, write_bytes, write_text
from spkver.language.vocabulary import digits
from spkver.pipeline.effects import ignored_settings
from spkver.pipeline.stages import Stages
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace
from spkver.recognition.decoding import decode, decoding_network, filler_confidence, second_opinion
from spkver.settings import Settings
from spkver.settings.changes import flattened
from spkver.settings.methods import DecodingSettings
from spkver.settings.presets import preset
from spkver.studies.digit_strings import digit_strings, is_string, unseen_strings
from spkver.studies.markup import as_csv, as_markdown, markdown
from spkver.studies.reproduction import pooled_folds

WEIGHTS = (0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0)
_NAMES = ("opw_table1", "opw_table2")
_LENGTH, _STRINGS = 8, 10  # digits in a joined string, and strings for each speaker
_DECODING = DecodingSettings(insertion_penalty=0.0)  # the paper mentions none
_TABLE1 = {
    1.0: (93.304, 98.73, 0.24, 0.97, 0.06),
    0.2: (93.831, 99.09, 0.23, 0.40, 0.28),
    0.5: (93.511, 98.76, 0.23, 0.84, 0.17),
    2.0: (90.856, 98.26, 0.25, 1.45, 0.03),
}
_TABLE2 = {
    "phone fillers": (92.55, 1.28, 0.30, 1.02, 4.85, 80.09, 1.09, 2.30),
    "OPW 0.2": (92.57, 0.79, 0.49, 0.73, 5.36, 88.10, 0.78, 1.52),
    "OPW 0.5": (93.19, 1.15, 0.19, 0.11, 5.36, 82.84, 0.12, 1.26),
}


class Heard(NamedTuple):
    """One digit string."""

    said: tuple[str, ...]
    opinions: dict[float, Any]  # a `Hypothesis` for each weight
    confidence: float  # by phone fillers


Row = tuple[str, Sequence[float], Sequence[float]]
"""Its name, our figures and the published ones."""


def reproduce_opw(name: str, changes: Mapping[str, Any]) -> str:
    """Write both tables to `out`, as they come from one decoding, and return `name`'s Markdown."""
    base = Settings().updated(preset("experiment", "opw")).updated(changes)
    ignored_settings(base, "recognize", flattened(changes))
    outputs = [
        Path(base.out, f"{table}.{kind}") for table in _NAMES for kind in ("md", "csv", "png")
    ]
    set_aside(outputs)
    folds = (
        pooled_folds(base)
        if base.protocol.dir
        else [base.updated({"protocol.name": base.protocol.name or "fold1"})]
    )
    heard: dict[tuple[str, bool], list[Heard]] = {}
    for fold in folds:
        for key, strings in _listen(fold).items():
            heard.setdefault(key, []).extend(strings)

    pages = {table: _written(table, heard, base) for table in _NAMES}
    discard_aside(outputs)
    return pages[name]


def _written(name: str, heard: dict[tuple[str, bool], list[Heard]], base: Settings) -> str:
    first = name == "opw_table1"
    columns = ("sentences right", "words right", "substitutions", "insertions", "deletions")
    columns = columns if first else (*Verdicts._fields, "TRR", "FRR", "CER")  # type: ignore[assignment]
    title = "Recognition by observation weight" if first else "Verification of recognised sentences"
    page, table = [f"# {title}"], [["speech", "system", "measure", "ours", "published"]]
    page.append(
        f"Digit strings from {markdown(Path(base.corpus.root or '').name)}. Ours are in"
        " percent, as are the paper's, on DigitVox. What is *chosen* was chosen on other speakers."
    )
    for condition in ("clean", "mismatched"):
        development, report = heard[condition, True], heard[condition, False]
        rows = (_table1 if first else _table2)(development, report)
        body = []
        blank: list[Any] = [None] * len(columns)
        for label, ours, published in rows:
            cells = list(zip(columns, ours, published or blank, strict=True))
            table += [[condition, label, column, round(a, 2), b] for column, a, b in cells]  # type: ignore[list-item]
            body.append([label, *(text for _, a, b in cells for text in (f"{a:.2f}", _plain(b)))])
        page += [
            f"## {condition.capitalize()}: {len(report)} strings",
            as_markdown([["", *(head for c in columns for head in (c, "paper"))], *body]).rstrip(),
        ]

    out, text = Path(base.out), "\n\n".join(page) + "\n"
    write_text(out / f"{name}.csv", as_csv(table))
    write_text(out / f"{name}.md", text + f"\n![TRR against FRR]({name}.png)\n" * (not first))
    if not first:
        write_bytes(
            out / f"{name}.png",
            _curves({condition: heard[condition, False] for condition in ("clean", "mismatched")}),
        )
    return text


def _listen(settings: Settings) -> dict[tuple[str, bool], list[Heard]]:
    """The clients' strings by condition, and by whether their speaker is one for development."""
    with TemporaryDirectory() as folder:
        task = digit_strings(Task.read(settings), Path(folder), _LENGTH, _STRINGS, settings.seed)
        words, names = set(digits(task.lexicon)), unseen_strings(task)
        strings = [name for name in task.protocol.background if is_string(task.prompt(name), words)]
        speakers = sorted(task.corpus.by_speaker(names))
        if not strings or len(speakers) < 2:
            raise ShortOfDataError("digit strings are needed from the background and two clients")
        protocol = replace(task.protocol, background=strings)
        if settings.cache.dir == "auto":  # no later run could use what is made of joined strings
            settings = settings.updated({"cache.dir": None})
        with workspace(settings, task) as space:
            both = [copy_of(name, number) for number in (0, 1) for name in names]
            phrases = space.phrases(settings.frontend, both)
            decoded = []
            for changes, grammar, weights in (
                ({}, "digits", WEIGHTS),
                ({"model.units": "phones"}, "phones", (1.0,)),
            ):
                model, units, _ = Stages(
                    space, protocol, settings.updated(changes)
                ).system.background
                network = decoding_network(units, replace(_DECODING, grammar=grammar))
                decoded.append(decode(model, units, phrases, network, weights, _DECODING.beam))
    opinions, (fillers,) = decoded
    heard: dict[tuple[str, bool], list[Heard]] = {}
    confidences = filler_confidence(opinions[WEIGHTS.index(1.0)], fillers)
    for index, by_weight in enumerate(zip(*opinions, strict=True)):
        speaker = task.corpus.utterances[both[index]].speaker
        key = "clean" if index < len(names) else "mismatched", speaker in speakers[::2]
        one = Heard(
            phrases.prompts[index], dict(zip(WEIGHTS, by_weight, strict=True)), confidences[index]
        )
        heard.setdefault(key, []).append(one)
    return heard


def _errors(heard: list[Heard], weight: float) -> WordErrors:
    return WordErrors.of(
        [string.said for string in heard], [string.opinions[weight].words for string in heard]
    )


def _table1(development: list[Heard], report: list[Heard]) -> list[Row]:
    chosen = min(
        _nearest_first(WEIGHTS), key=lambda weight: _errors(development, weight).word_error
    )
    rows: list[Row] = []
    for label, weight in [
        *((f"OPW {weight:g}", weight) for weight in _TABLE1),
        (f"chosen: OPW {chosen:g}", chosen),
    ]:
        errors = _errors(report, weight)
        ours = [
            errors.sentence_accuracy,
            errors.word_accuracy,
            *(100 * n / errors.words for n in errors[1:4]),
        ]
        rows.append((label, ours, () if "chosen" in label else _TABLE1[weight]))
    return rows


def _verdicts(heard: list[Heard], accepted: list[bool]) -> Verdicts:
    return Verdicts.of(
        [string.said for string in heard],
        [string.opinions[1.0].words for string in heard],
        accepted,
    )


def _by_opinion(heard: list[Heard], *weights: float) -> Verdicts:
    return _verdicts(
        heard, second_opinion([[string.opinions[w] for string in heard] for w in (1.0, *weights)])
    )


def _by_filler(heard: list[Heard], threshold: float) -> Verdicts:
    return _verdicts(heard, [string.confidence >= threshold for string in heard])


def _table2(development: list[Heard], report: list[Heard]) -> list[Row]:
    thresholds = [-float("inf"), *sorted(string.confidence for string in development)]
    threshold = min(thresholds, key=lambda limit: _by_filler(development, limit).cer)
    chosen = min(
        _nearest_first(WEIGHTS)[1:], key=lambda weight: _by_opinion(development, weight).cer
    )
    systems = {
        "length filter alone": _by_opinion(report),
        "phone fillers": _by_filler(report, threshold),
        "OPW 0.2": _by_opinion(report, 0.2),
        "OPW 0.5": _by_opinion(report, 0.5),
        "OPW 0.2 and 2": _by_opinion(report, 0.2, 2.0),
        f"chosen: OPW {chosen:g}": _by_opinion(report, chosen),
    }
    return [
        (name, [*verdicts, verdicts.trr, verdicts.frr, verdicts.cer], _TABLE2.get(name, ()))
        for name, verdicts in systems.items()
    ]


def _nearest_first(weights: Sequence[float]) -> list[float]:
    """So that a tie goes to the weight nearest 1."""
    return sorted(weights, key=lambda weight: max(weight, 1 / weight))


def _curves(conditions: Mapping[str, list[Heard]]) -> bytes:
    figure = Figure(figsize=(9, 4), dpi=110, layout="constrained")
    for axes, (condition, heard) in zip(figure.subplots(1, 2), conditions.items(), strict=True):
        fillers = [_by_filler(heard, limit) for limit in sorted(one.confidence for one in heard)]
        axes.plot(
            [verdicts.frr for verdicts in fillers],
            [verdicts.trr for verdicts in fillers],
            label="phone fillers, by threshold",
        )
        opinions = [
            _by_opinion(heard, *(w for w in WEIGHTS if weight <= w < 1))
            for weight in WEIGHTS
            if weight <= 1
        ]
        axes.plot(
            [verdicts.frr for verdicts in opinions],
            [verdicts.trr for verdicts in opinions],
            "o-",
            label="second opinions, by lowest OPW",
        )
        axes.set(title=condition, xlabel="FRR (%)", ylabel="TRR (%)", xlim=(-0.5, 30))
        axes.grid(color="0.92")
        axes.legend(loc="lower right", fontsize=8)
    return rendered(figure)


def _plain(published: float | None) -> str:
    return "" if published is None else str(published)
