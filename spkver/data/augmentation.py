"""More speech from the same recordings, as other channels would give them."""

from dataclasses import replace
from zlib import crc32

from spkver.data.corpus import Corpus, Utterance
from spkver.data.protocol import Models, Protocol, Trial
from spkver.data.source import Distortion
from spkver.settings.methods import AugmentationSettings

_MARK = " ~"  # no id holds a space
_HARSH = "!"
_PLACES = 4  # that each development speaker visits
_FEW_PHRASES, _MOST_TESTS = 2, 6


class WithCopies(dict[str, Utterance]):
    """Utterances, which also answer to the names that `copy_of` gives."""

    def __missing__(self, name: str) -> Utterance:
        if not is_copy(name):
            raise KeyError(name)
        original, _, channel = name.rpartition(_MARK)
        seed = crc32((name if channel.removeprefix(_HARSH).isdecimal() else channel).encode())
        distortion, utterance = Distortion(seed, channel.startswith(_HARSH)), self[original]
        return utterance._replace(source=utterance.source._replace(distortion=distortion))


def copy_of(name: str, channel: int | str, harsh: bool = False) -> str:
    """An utterance through a channel: a named one that others share, or a numbered one of its own.

    Channel 0 changes nothing.
    """
    return f"{name}{_MARK}{_HARSH * harsh}{channel}" if channel else name


def is_copy(name: str) -> bool:
    return _MARK in name


def augmented(protocol: Protocol, settings: AugmentationSettings) -> Protocol:
    """With copies of the background, enrolment and cohort speech. Tests stay as they are."""

    def copied(names: list[str], copies: int) -> list[str]:
        return [copy_of(name, i, settings.harsh) for name in names for i in range(copies + 1)]

    def enrolled(models: Models) -> Models:
        return {model: copied(names, settings.enrollment) for model, names in models.items()}

    cohort = enrolled(protocol.cohort) | {
        copy_of(model, copy): [copy_of(name, f"{model}/{copy}", settings.harsh) for name in names]
        for copy in range(1, settings.cohort + 1)
        for model, names in protocol.cohort.items()
    }
    background = copied(protocol.background, settings.background)
    return replace(protocol, background=background, enroll=enrolled(protocol.enroll), cohort=cohort)


def through_unseen_channel(protocol: Protocol, place: int) -> Protocol:
    """With all its clients heard through one channel, which the background never was."""
    channel = f"place{place}"
    enroll = {
        model: [copy_of(name, channel) for name in names]
        for model, names in protocol.enroll.items()
    }
    trials = [t._replace(utterance=copy_of(t.utterance, channel)) for t in protocol.trials]
    return replace(protocol, enroll=enroll, trials=trials)


def in_many_conditions(protocol: Protocol, corpus: Corpus, fold: int) -> Protocol:
    """A development fold's trials, from long and short enrolments, in harsh channels and not.

    A channel is shared by a model and its impostors, as the room of a shop would be. It is met
    in the test, in the enrolment, or in both.
    """
    spoken = corpus.by_speaker(protocol.tests).values()
    few = {name for names in spoken for name in names[:: -(-len(names) // _MOST_TESTS)]}
    conditions = [(0, False, False), (1, False, False)]  # place, in the enrolment, in the test
    for place in range(_PLACES):
        conditions += [(place, True, True), (place, False, True)]
        conditions += [(place, True, False)] * (place < _PLACES // 2)

    enroll: Models = {}
    trials = []
    for place, at_enrolment, at_test in conditions:
        size = _FEW_PHRASES if place % 2 else None
        for speaker, test, target, *_ in (t for t in protocol.trials if t.utterance in few):
            channel = f"{fold}/{place}/{corpus.sites.get(speaker)}/{corpus.genders.get(speaker)}"
            heard_by = channel * at_enrolment
            model = f"{speaker} {size} {heard_by}"
            if model not in enroll:
                enroll[model] = [
                    copy_of(n, heard_by, True) for n in protocol.enroll[speaker][:size]
                ]
            trials.append(Trial(model, copy_of(test, channel * at_test, True), target))
    return replace(protocol, enroll=enroll, trials=trials)
