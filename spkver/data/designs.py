"""Protocols that are generated from a corpus: the thesis's, and two folds for any other."""

from collections import Counter, defaultdict
from random import Random

from spkver.data.corpus import Corpus, natural
from spkver.data.protocol import Models, Protocol, Trial
from spkver.errors import InputError, ShortOfDataError, listed

_YOHO_COHORT = 20
_BIOSEC_SAMPLES = 4
_FEWEST_TO_ENROL = 6


def generate(name: str, corpus: Corpus, seed: int) -> Protocol:
    if name.startswith("yoho"):
        protocol = _yoho(corpus, Random(seed), name == "yoho_tnorm")
    else:
        protocol = _biosec(corpus) if name == "biosec" else _fold(corpus, name == "fold2")
    if len({trial.target for trial in protocol.trials}) < 2:
        raise ShortOfDataError(f"protocol={name}: the corpus has too few speakers or utterances")
    return protocol


def balanced(speakers: list[str], genders: dict[str, str], size: int, rng: Random) -> list[str]:
    """So many speakers at random, taking each gender in turn for as long as it lasts."""
    seen: Counter = Counter()
    turns = {}
    for speaker in rng.sample(sorted(speakers), len(speakers)):
        turns[speaker] = (speaker not in genders, seen[genders.get(speaker)])
        seen[genders.get(speaker)] += 1
    return sorted(sorted(turns, key=turns.__getitem__)[:size])


def all_against_all(corpus: Corpus, enroll: Models, tests: Models) -> list[Trial]:
    """Each speaker's model against the `tests` of all, within a gender where that is known."""
    gender = corpus.genders.get
    return [
        Trial(model, name, model == speaker)
        for model in enroll
        for speaker, spoken in tests.items()
        if gender(model) == gender(speaker) or None in (gender(model), gender(speaker))
        for name in spoken
    ]


def _yoho(corpus: Corpus, rng: Random, with_cohort: bool) -> Protocol:
    """Each client meets all its own tests, and one at random of every other client's."""
    enroll, tests = (
        corpus.by_speaker(
            n for n, utterance in corpus.utterances.items() if utterance.session.startswith(part)
        )
        for part in ("enroll", "verify")
    )
    speakers = sorted(enroll.keys() & tests.keys())
    if not speakers:
        raise InputError("the YOHO protocols need enroll and verify sessions, as corpus=yoho has")
    if with_cohort and (unknown := [name for name in speakers if name not in corpus.genders]):
        raise InputError(
            f"the cohort needs genders, and speaker.doc gives none for {listed(unknown, 3)};"
            " give each speaker a line of plain text, such as '101 M'"
        )
    size = min(_YOHO_COHORT, len(speakers) // 2) if with_cohort else 0
    cohort = balanced(speakers, corpus.genders, size, rng)
    clients = [speaker for speaker in speakers if speaker not in cohort]
    trials = [
        Trial(model, name, model == speaker)
        for model in clients
        for speaker in clients
        for name in (tests[speaker] if model == speaker else [rng.choice(tests[speaker])])
    ]
    return Protocol([], {s: enroll[s] for s in clients}, trials, {s: enroll[s] for s in cohort})


def _biosec(corpus: Corpus) -> Protocol:
    """A model from each reading of a speaker's own number. The first and last eighth sit out."""
    groups = corpus.by_speaker()
    speakers = sorted(groups, key=natural)
    spare = len(speakers) // 8
    enroll, trials = {}, []
    earlier: list[str] = []
    for speaker in speakers[spare : len(speakers) - spare]:
        first, second = _own_number(corpus, speaker, groups[speaker])
        for index, name in enumerate(first, 1):
            enroll[f"{speaker}-{index}"] = [name]
            trials += [Trial(f"{speaker}-{index}", test, True) for test in second]
        trials += [Trial(model, first[0], False) for model in earlier]
        earlier.append(f"{speaker}-1")
    return Protocol([], enroll, trials)


def _own_number(corpus: Corpus, speaker: str, names: list[str]) -> list[list[str]]:
    """In each session, the readings of the text that the speaker says most often."""
    known = corpus.utterances
    ((text, _),) = Counter(known[name].text for name in names).most_common(1)
    sessions = defaultdict(list)
    for name in sorted(names, key=natural):
        if known[name].text == text:
            sessions[known[name].session].append(name)
    if [len(readings) for readings in sessions.values()] != [_BIOSEC_SAMPLES] * 2:
        raise InputError(
            f"protocol=biosec: {speaker} must say one number {_BIOSEC_SAMPLES} times in each of 2"
            " sessions; choose a microphone and a language with corpus.where"
        )
    return [sessions[session] for session in sorted(sessions, key=natural)]


def _fold(corpus: Corpus, second: bool) -> Protocol:
    """Speakers, by gender and name, are in turn clients and background."""
    groups = corpus.by_speaker()
    speakers = sorted(groups, key=lambda speaker: (corpus.genders.get(speaker, ""), speaker))
    clients, others = speakers[second::2], speakers[not second :: 2]
    lists = {speaker: _enrolment(corpus, groups[speaker]) for speaker in speakers}
    enroll = {speaker: lists[speaker] for speaker in clients if lists[speaker]}
    tests = {
        s: [name for name in groups[s] if name not in enrolment] for s, enrolment in enroll.items()
    }
    background = [name for speaker in others for name in groups[speaker]]
    cohort = {speaker: lists[speaker] for speaker in others if lists[speaker]}
    return Protocol(background, enroll, all_against_all(corpus, enroll, tests), cohort)


def _enrolment(corpus: Corpus, names: list[str]) -> list[str]:
    """One take of each text, if texts come again; otherwise six phrases. At most half of all."""
    takes = {corpus.utterances[name].text: name for name in reversed(names)}
    if _FEWEST_TO_ENROL <= len(takes) <= len(names) // 2:
        return [name for name in names if name in takes.values()]
    return names[: min(_FEWEST_TO_ENROL, len(names) // 2)]
