"""A store's threshold from its owner's labelled recordings."""

from itertools import batched
from math import ceil
from pathlib import Path

import torch
from torch import Tensor

from spkver.data.audio import read_audio
from spkver.data.corpus import Utterance
from spkver.data.layouts import read_corpus
from spkver.errors import InputError
from spkver.evaluation.confidence import Key
from spkver.language.lexicon import Lexicon, Prompt
from spkver.scoring.passphrases import Passphrase
from spkver.serving.judge import Judge
from spkver.serving.model_files import Calibration
from spkver.serving.store import Store
from spkver.serving.thresholds import Calibrated, Rate, threshold_for
from spkver.serving.wording import Unjudgeable
from spkver.settings import CorpusSettings
from spkver.settings.changes import within

_MOST_MODELS = 500  # enrolled speakers that each recording is tried against


def calibrated(
    store: Store, lexicon: Lexicon, root: Path, false_accepts: float
) -> tuple[Calibration, Calibrated]:
    """Each recording is an impostor's try at every other enrolled speaker."""
    within("the false-accept rate in percent", false_accepts, 0.001, 50)
    if not (enrolled := store.names()):
        raise InputError(f"nobody is enrolled in {store.folder}")
    corpus = read_corpus(CorpusSettings(root=str(root)))
    for gap in corpus.gaps:
        raise InputError(gap)
    utterances = list(corpus.utterances.values())
    texts = ((name, said.text) for name, said in corpus.utterances.items() if said.text)
    prompts = {"": (), **lexicon.prompts(texts)}
    by_label = {_label(name): name for name in enrolled}
    if len(by_label) < len(enrolled):
        twin = next(name for name in enrolled if by_label[_label(name)] != name)
        raise InputError(f"a list cannot tell {twin} from {by_label[_label(twin)]}")
    speakers = [by_label.get(_label(said.speaker), _label(said.speaker)) for said in utterances]
    present = set(speakers)
    names = sorted(enrolled, key=lambda name: name not in present)[:_MOST_MODELS]
    if present.isdisjoint(enrolled):
        raise InputError(f"{root}: none of its speakers is enrolled; name them as the store does")

    ratios, said = _scored(store, names, speakers, [(u, prompts[u.text]) for u in utterances])
    pairs = [(name, speaker) for speaker in speakers for name in names]
    key = Key.of([name == speaker for name, speaker in pairs], pairs)
    judged = ~key.targets & ratios.isfinite()
    if judged.sum() < (needed := ceil(100 / false_accepts)):
        raise InputError(
            f"{root} gives {int(judged.sum())} impostor trials, and {false_accepts:g}% needs"
            f" {needed}: add recordings, or enrol more speakers"
        )
    impostors = ratios[judged].sort().values
    threshold = threshold_for(impostors, false_accepts)
    passed = (ratios > threshold) & (said | ~key.targets)
    rates = (Rate.of(passed, key, among) for among in (judged, key.targets))
    return (
        Calibration(store.model.identity, impostors, false_accepts),
        Calibrated(threshold, len(present | set(names)), *rates),
    )


def _scored(
    store: Store, names: list[str], speakers: list[str], tests: list[tuple[Utterance, Prompt]]
) -> tuple[Tensor, Tensor]:
    """For each test and then each name: the ratio or NaN, and if its speaker passes on the text."""
    judge = Judge(store.model, store.device)
    groups = [judge.voices([*map(store.read, group)]) for group in batched(names, 50)]
    ratios = torch.full((len(tests), len(names)), torch.nan, dtype=torch.float64)
    said = torch.zeros_like(ratios, dtype=torch.bool)
    for row, (speaker, (utterance, prompt)) in enumerate(zip(speakers, tests, strict=True)):
        text_model = judge.text_model_for(store.read(speaker)) if speaker in names else None
        if isinstance(text_model, Passphrase):
            prompt = ()
        elif text_model and not prompt:
            raise InputError(f"{utterance.source.path}: no text, and {speaker} has no pass-phrase")
        try:
            analysis = judge.analyse(read_audio(utterance.source), prompt, text_model)
        except Unjudgeable:
            continue
        ratios[row] = ratios.new_tensor([llr for g in groups for llr in judge.ratios(g, analysis)])
        said[row] = not analysis.wording.fault
    return ratios.flatten(), said.flatten()


def _label(name: str) -> str:
    """As a list may spell it. One speaker taken for two would raise the threshold far too high."""
    return "_".join(name.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
