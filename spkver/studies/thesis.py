"""The thesis's experiments: each cell's settings, and the figure that it published."""

from typing import Any, NamedTuple

from spkver.settings.presets import preset


class Entry(NamedTuple):
    row: str
    column: str
    changes: dict[str, Any]  # to the thesis's main system
    published: float | None = None
    measure: str = "eer"
    leak: str = ""  # how evaluation data reaches the system, where the thesis let it


class Finding(NamedTuple):
    """That one entry's EER is lower than another's. Each is named by its row and column."""

    claim: str
    better: tuple[str, str]
    worse: tuple[str, str]


class Table(NamedTuple):
    title: str
    cells: list[Entry]
    protocol: str = "yoho"
    notes: str = ""
    others: tuple[tuple[str, ...], ...] = ()  # published rows that we cannot run


def _baum_welch(gaussians: int, passes: int = 1, utterances: int = 6) -> dict[str, Any]:
    sizes = {"model.gaussians": gaussians, "enrollment.utterances": utterances}
    return {"system": "hmm_baum_welch", "adaptation.passes": passes, **sizes}


def _mllr(gaussians: int = 40, classes: int = 2, utterances: int = 6) -> dict[str, Any]:
    return {
        "model.gaussians": gaussians,
        "adaptation.classes": classes,
        "enrollment.utterances": utterances,
    }


def _rows(claim: str, better: str, worse: str, column: str = "EER") -> Finding:
    return Finding(claim, (better, column), (worse, column))


def _columns(claim: str, row: str, better: str, worse: str) -> Finding:
    return Finding(claim, (row, better), (row, worse))


def _count(number: int, thing: str, plural: str = "s") -> str:
    return f"{number} {thing}{plural * (number > 1)}"


_TABLE1 = {1: (5.6, 6.0, 6.8, 7.3, 7.4), 4: (6.4, 7.9, 10.0, 14.4, 16.6)}
_TABLE2 = {
    1: (6.5, 6.0, 5.9, 5.8, 5.6),
    2: (5.3, 4.8, 4.7, 4.6, 4.3),
    4: (9.1, 5.6, 4.8, 4.5, 4.2),
    8: (9.1, 5.4, 5.1, 4.6, 4.2),
    16: (9.1, 5.4, 4.9, 4.7, 4.2),
    32: (9.1, 5.4, 4.9, 4.7, 4.2),
}
_TABLE3 = {24: (4.2, 3.4, 3.3, 3.2, 3.4), 96: (3.4, 2.5, 2.1, 2.0, 1.9)}
_TABLE4 = {6: (2, 4.6, 1, 5.6), 24: (32, 2.1, 4, 3.2), 96: (32, 0.9, 5, 1.9)}
_UBM = {
    "system": "gmm_ubm",
    "model.gaussians": 1024,
    "scoring.top_gaussians": 5,
    **preset("frontend", "thesis_gmm"),
}
_FUSED = {"system": "fusion", "fusion.members": ["hmm_mllr", _UBM]}


def _t_norm(title: str, control: str, name: str, *published: tuple[float, float]) -> Table:
    cells = [
        Entry(row, column, {**_mllr(), "normalization": normalization}, figure, measure)
        for row, normalization, figures in zip(
            ("control", "T-norm"), (control, name), published, strict=True
        )
        for column, measure, figure in zip(
            ("EER", "FR at 1% FA"), ("eer", "fr_at_1_fa"), figures, strict=True
        )
    ]
    return Table(title, cells, "yoho_tnorm", "The control is the same average without T-norm.")


TABLES = {
    "table1": Table(
        "Baum-Welch enrolment from 6 utterances: EER",
        [
            Entry(
                _count(passes, "pass", "es"),
                _count(size, "Gaussian"),
                _baum_welch(size, passes),
                eer,
            )
            for passes, row in _TABLE1.items()
            for size, eer in enumerate(row, 1)
        ],
    ),
    "figure17": Table(
        "Baum-Welch of the means only, 1 Gaussian and 4 passes",
        [
            Entry("all parameters", "EER", _baum_welch(1, 4), 6.4),
            Entry(
                "means only", "EER", {**_baum_welch(1, 4), "adaptation.parameters": "means"}, 9.65
            ),
        ],
    ),
    "table2": Table(
        "MLLR enrolment by Gaussians and classes: EER",
        [
            Entry(_count(classes, "class", "es"), f"{size} Gaussians", _mllr(size, classes), eer)
            for classes, row in _TABLE2.items()
            for size, eer in zip((5, 10, 20, 40, 80), row, strict=True)
        ],
    ),
    "table3": Table(
        "Baum-Welch enrolment from more utterances: EER",
        [
            Entry(f"{count} utterances", _count(size, "Gaussian"), _baum_welch(size, 1, count), eer)
            for count, row in _TABLE3.items()
            for size, eer in enumerate(row, 1)
        ],
        notes="The thesis does not say how many passes it made here. These have one.",
    ),
    "table4": Table(
        "MLLR against Baum-Welch by the size of the enrolment: EER",
        [
            cell
            for count, (classes, mllr, size, baum_welch) in _TABLE4.items()
            for cell in (
                Entry(f"{count} utterances", "MLLR", _mllr(40, classes, count), mllr),
                Entry(f"{count} utterances", "Baum-Welch", _baum_welch(size, 1, count), baum_welch),
            )
        ],
        notes="Baum-Welch has the thesis's best size in each row: 1, 4 and 5 Gaussians. MLLR has 40"
        " Gaussians and 2 classes; for longer enrolments, where the thesis is silent, up to 32.",
    ),
    "table5": _t_norm("T-norm by utterance", "none", "tnorm", (4.82, 16.28), (5.01, 17.45)),
    "figure23": Table(
        "T-norm with four models for each cohort speaker",
        [
            Entry("control", "EER", _mllr(), 4.82),
            Entry("1 model", "EER", {**_mllr(), "normalization": "tnorm"}, 5.01),
            Entry(
                "4 models", "EER", {**_mllr(), "normalization": "tnorm", "cohort.models": 4}, 4.4
            ),
        ],
        "yoho_tnorm",
    ),
    "table6": _t_norm(
        "T-norm by phone", "phone_average", "tnorm_phone", (4.51, 17.81), (3.91, 12.17)
    ),
    "table7": _t_norm(
        "T-norm by state", "state_average", "tnorm_state", (4.80, 19.63), (3.85, 11.81)
    ),
    "table8": Table(
        "Fusion of the HMM and the GMM-UBM: EER",
        [
            Entry("HMM", "as published (optimistic)", _mllr(), 4.63),
            Entry("GMM", "as published (optimistic)", _mllr() | _UBM, 3.03, leak="ubm"),
            Entry("fusion", "as published (optimistic)", {}, 2.42, leak="fusion"),
            Entry("HMM", "clean", _mllr()),
            Entry("GMM", "clean", _mllr() | _UBM),
            Entry("fusion", "clean", _mllr() | _FUSED),
        ],
        notes="As published, the UBM is trained on the whole evaluation corpus, and the fusion"
        " takes its statistics from the evaluation's impostors. The clean way uses background"
        " speech alone.",
    ),
    "table9": Table(
        "MLLR from 96 utterances, beside other groups",
        [
            Entry("HMM with MLLR", column, {**_mllr(40, 32, 96), "identify": True}, figure, measure)
            for column, measure, figure in (
                ("EER", "eer", 0.9),
                ("identification error", "closed_set_error", None),
                ("mean rank", "mean_rank", None),
            )
        ],
        notes="The other rows are YOHO figures that the thesis quotes, under other protocols.",
        others=(
            ("ITT's CSR", "1.7", "", ""),
            ("ITT's NN", "0.5", "", ""),
            ("MIT/LL's GMM", "0.51", "0.8", "1.1"),
            ("Rutgers' NTN", "0.65", "", ""),
            ("Rutgers' HMM", "", "1.36", "1.05"),
            ("Rutgers' LVQ", "", "0.36", "1.03"),
            ("Campbell's divergence", "", "1.15", "1.01"),
        ),
    ),
    "table10": Table(
        "Enrolment from one utterance",
        [
            Entry("Baum-Welch", "EER", _baum_welch(1, 1, 1), 8.17),
            Entry("MLLR", "EER", _mllr(40, 2, 1), 1.68),
        ],
        "biosec",
        "The published figures are BioSec's, in Spanish, with the close microphone.",
    ),
}

FINDINGS = {
    "table1": [
        _columns("1 Gaussian beats 5", "1 pass", "1 Gaussian", "5 Gaussians"),
        _rows("1 pass beats 4", "1 pass", "4 passes", "1 Gaussian"),
    ],
    "figure17": [_rows("all parameters beat the means alone", "all parameters", "means only")],
    "table2": [
        _columns("40 Gaussians beat 5", "2 classes", "40 Gaussians", "5 Gaussians"),
        _rows("2 classes beat 1", "2 classes", "1 class", "40 Gaussians"),
    ],
    "table3": [_columns("4 Gaussians beat 1", "24 utterances", "4 Gaussians", "1 Gaussian")],
    "table4": [
        _columns(f"MLLR beats Baum-Welch from {rows}", rows, "MLLR", "Baum-Welch")
        for rows in ("6 utterances", "24 utterances", "96 utterances")
    ],
    "table5": [_rows("no normalisation beats T-norm by utterance", "control", "T-norm")],
    "figure23": [_rows("4 cohort models for a speaker beat 1", "4 models", "1 model")],
    "table6": [_rows("T-norm by phone beats its control", "T-norm", "control")],
    "table7": [_rows("T-norm by state beats its control", "T-norm", "control")],
    "table8": [
        _rows(f"fusion beats the {name}", "fusion", name, "clean") for name in ("HMM", "GMM")
    ],
    "table10": [_rows("MLLR beats Baum-Welch", "MLLR", "Baum-Welch")],
}
"""What the thesis found in each table."""
