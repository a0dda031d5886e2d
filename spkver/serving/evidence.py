"""What each phone of a recording says for a claim."""

from spkver.data.audio import Recording
from spkver.language.lexicon import Prompt
from spkver.models.hmm_set import HmmSet
from spkver.recognition.alignment import align, word_spans
from spkver.scoring.likelihood_ratio import Scoring, likelihood_ratios
from spkver.scoring.trials import Trials
from spkver.serving.model_files import StoredSystem
from spkver.serving.recordings import Timed, in_seconds, phrases_of


def phone_evidence(
    checker: StoredSystem, anyone: HmmSet, speaker: HmmSet, recording: Recording, prompt: Prompt
) -> list[tuple[Timed, list[float]]]:
    """Each word in time, with the log ratio per frame of `speaker` over `anyone` in each phone."""
    units, phrases = (
        checker.background.units,
        phrases_of(checker, [recording], [prompt], anyone.means.device),
    )
    (aligned,) = alignments = align(anyone, units, phrases)
    trials, by_phone = Trials.all(aligned.phrase, 1), Scoring(silence=False, by="phone")
    scores = likelihood_ratios(anyone, units, speaker, phrases, alignments, trials, by_phone)
    (spans,) = word_spans(aligned.segments, [units.network(prompt)], units)
    ratios = iter(scores.values.tolist())
    return [
        (word, [next(ratios) for _ in word.parts]) for word in in_seconds(spans, checker, recording)
    ]
