"""What was said, and when."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from spkver.devices import choose_device
from spkver.errors import InputError
from spkver.models.hmm_set import HmmSet
from spkver.models.noises import with_noises
from spkver.processes import one_thread
from spkver.recognition.decoding import decode, decoding_network, second_opinion
from spkver.serving import model_files
from spkver.serving.recordings import Audio, in_seconds, phrases_of, recording_of
from spkver.serving.transcripts import Transcript
from spkver.settings.changes import updated
from spkver.settings.methods import DecodingSettings

_AT_ONCE = 256  # recordings in memory
_FEW = 8  # recordings, which keep to one core


class Recognizer:
    @one_thread()
    def __init__(
        self, model: str | PathLike | None = None, device: str = "cpu", *, trust_code: bool = False
    ) -> None:
        """With a file from `spkver train`, or by default the English model."""
        self.device = choose_device(device)
        path = Path(model or model_files.ENGLISH)
        self.part = model_files.load(path, model_files.Model, self.device, trust_code).text_checker
        hmm, self._units, _ = self.part.background
        self._model = with_noises(hmm, hmm, self._units.silent) if isinstance(hmm, HmmSet) else hmm

    def recognize(
        self,
        audio: Sequence[Audio],
        rate: int | None = None,
        opinions: Sequence[float] = (),
        **decoding: Any,
    ) -> list[Transcript]:
        """`decoding` changes `DecodingSettings`; `opinions` are other weights to ask."""
        settings = updated(DecodingSettings(), decoding)
        weights = [settings.opw, *(updated(settings, {"opw": weight}).opw for weight in opinions)]
        model, units = self._model, self._units
        network, transcripts = decoding_network(units, settings), []
        audio = audio if isinstance(audio, list | tuple) else [audio]  # type: ignore[list-item]
        for first in range(0, len(audio), _AT_ONCE):
            recordings = [recording_of(clip, rate) for clip in audio[first : first + _AT_ONCE]]
            with one_thread() if len(audio) <= _FEW else nullcontext():
                phrases = phrases_of(self.part, recordings, [()] * len(recordings), self.device)
                found = decode(model, units, phrases, network, weights, settings.beam)
            transcripts += [
                Transcript(
                    in_seconds(best.spans, self.part, recording),
                    len(recording.samples) / recording.rate,
                    agreed,
                )
                for best, recording, agreed in zip(
                    found[0], recordings, second_opinion(found), strict=True
                )
            ]
        return transcripts

    @one_thread()
    def align(
        self, audio: Audio, text: str, rate: int | None = None, digit_by_digit: bool = False
    ) -> Transcript:
        model, units = self._model, self._units
        lexicon = replace(units.lexicon, digit_by_digit=True) if digit_by_digit else units.lexicon
        recording, prompt = recording_of(audio, rate), lexicon.prompts([("the text", text)])[text]
        phrases = phrases_of(self.part, [recording], [prompt], self.device)
        ((best,),) = decode(model, units, phrases, units.network(prompt))
        if not best.spans:
            raise InputError(f"{recording.name}: silent, or too short for its text")
        return Transcript(
            in_seconds(best.spans, self.part, recording), len(recording.samples) / recording.rate
        )
