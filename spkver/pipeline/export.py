"""A corpus's features, written for Kaldi or HTK."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from spkver.data.audio import lowest_rate, read_audio
from spkver.data.corpus import Corpus
from spkver.data.layouts import read_corpus
from spkver.devices import CPU, choose_device
from spkver.errors import InputError
from spkver.frontend.extraction import extract
from spkver.frontend.mfcc import Mfcc
from spkver.interchange.htk_features import HtkFeatures
from spkver.interchange.kaldi_archives import write_archive
from spkver.interchange.scripts import write_htk_files
from spkver.pipeline.effects import ignored_settings
from spkver.settings import Settings

_AT_ONCE = 64  # recordings in memory


def export_features(settings: Settings, htk: bool = False, given: Collection[str] = ()) -> Path:
    """Write every utterance's features under `out`, and return the script that lists them."""
    if not settings.corpus.root or settings.corpus.features:
        raise InputError("give corpus.root=DIR, a corpus of audio")
    if settings.frontend != settings.frontend.plain:
        raise InputError("only MFCCs can be written: no network or projection")
    ignored_settings(settings, "features", given)
    named = _features(read_corpus(settings.corpus), settings)
    if not htk:
        return write_archive(Path(settings.out, "feats.ark"), named)
    files = (
        (name, HtkFeatures(frames, shift_ms=settings.frontend.shift_ms)) for name, frames in named
    )
    return write_htk_files(Path(settings.out, "htk.scp"), files)


def _features(corpus: Corpus, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
    """In the order of their names, which Kaldi expects."""
    known, device = corpus.utterances, choose_device(settings.device)
    rate = settings.frontend.sample_rate or lowest_rate(u.source for u in known.values())
    frontend, names = Mfcc(settings.frontend, rate).to(device), sorted(known)
    for first in tqdm(range(0, len(names), _AT_ONCE), "features", disable=None, leave=False):
        batch = names[first : first + _AT_ONCE]
        recordings = [read_audio(known[name].source) for name in batch]
        phrases = extract(frontend, recordings, device, keep_on=CPU)
        yield from zip(batch, (frames.numpy() for frames in phrases), strict=True)
