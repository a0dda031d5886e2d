"""What each phone of a recording says for a claim."""

from dataclasses import replace

from spkver.data.audio import Recording
from spkver.language.lexicon import Prompt
from spkver.models.hmm import Hmm
from spkver.recognition.alignment import word_spans
from spkver.scoring.trials import Trials
from spkver.serving.listening import Timed, in_seconds, phrases_of
from spkver.serving.stored import Part


def phone_evidence(
    listener: Part, anyone: Hmm, speaker: Hmm, recording: Recording, prompt: Prompt
) -> list[tuple[Timed, list[float]]]:
    """Each word in time, with the log ratio per frame of `speaker` over `anyone` in each phone."""
    system, units = listener.scorer.system, listener.background.units
    by_phone = system.settings.updated({"normalization": "phone_average", "scoring.silence": False})
    system = replace(system, background=system.background._replace(model=anyone), settings=by_phone)
    phrases = phrases_of(listener, [recording], [prompt], anyone.means.device)
    (aligned,) = heard = system.hear(phrases)
    scores = system.score(speaker, phrases, heard, Trials.all(aligned.phrase, 1))
    (spans,) = word_spans(aligned.segments, [units.network(prompt)], units)
    ratios = iter(scores.values.tolist())
    return [
        (word, [next(ratios) for _ in word.parts])
        for word in in_seconds(spans, listener, recording)
    ]
