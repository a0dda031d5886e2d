"""Settings and measures as a paper would name them."""

from typing import NamedTuple


class Measure(NamedTuple):
    name: str
    unit: str = ""
    decimals: int = 3

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


METRICS = {
    "eer": Measure("EER", "%", 2),
    "fr_at_1_fa": Measure("FR at 1% FA", "%", 2),
    "min_dcf": Measure("minDCF"),
    "cllr": Measure("Cllr"),
    "min_cllr": Measure("minimum Cllr"),
}

_SETTINGS = {
    "model.gaussians": "Gaussians",
    "model.channels": "Eigenchannels",
    "adaptation.classes": "Regression classes",
    "adaptation.tau": "MAP relevance factor",
    "adaptation.passes": "Adaptation passes",
    "adaptation.transform": "MLLR transform",
    "enrollment.utterances": "Enrolment utterances",
    "normalization": "Normalisation",
    "frontend": "Front-end",
    "corpus.root": "Corpus",
    "protocol.dir": "Protocol",
    "protocol.name": "Protocol",
}


def label_of(setting: str) -> str:
    """`cohort.size` is "Cohort size", unless it has a name of its own."""
    return _SETTINGS.get(setting) or setting.replace(".", " ").replace("_", " ").capitalize()
