"""More speech from the same recordings, as other channels would give them."""

from dataclasses import replace
from zlib import crc32

from spkver.data.corpus import Utterance
from spkver.data.protocol import Models, Protocol
from spkver.settings.methods import AugmentationSettings

_MARK = " ~"  # no id holds a space


class WithCopies(dict[str, Utterance]):
    """Utterances, which also answer to the names that `copy_of` gives."""

    def __missing__(self, name: str) -> Utterance:
        if _MARK not in name:
            raise KeyError(name)
        original, _, channel = name.rpartition(_MARK)
        own, seed = self[original], crc32((name if channel.isdecimal() else channel).encode())
        return own._replace(source=own.source._replace(distortion=seed))


def copy_of(name: str, number: int) -> str:
    """An utterance through the `number`th of its random channels; 0 is the utterance itself."""
    return f"{name}{_MARK}{number}" if number else name


def elsewhere(protocol: Protocol, place: int) -> Protocol:
    """With all its clients heard through one channel, which the background never was."""
    mark = f"{_MARK}place{place}"
    enroll = {model: [name + mark for name in own] for model, own in protocol.enroll.items()}
    trials = [trial._replace(utterance=trial.utterance + mark) for trial in protocol.trials]
    return replace(protocol, enroll=enroll, trials=trials)


def augmented(protocol: Protocol, settings: AugmentationSettings) -> Protocol:
    """With copies of the background and enrolment speech. Tests stay as they are."""

    def copied(names: list[str], copies: int) -> list[str]:
        return [copy_of(name, number) for name in names for number in range(copies + 1)]

    def enrolled(models: Models) -> Models:
        return {model: copied(own, settings.enrollment) for model, own in models.items()}

    background = copied(protocol.background, settings.background)
    return replace(
        protocol,
        background=background,
        enroll=enrolled(protocol.enroll),
        cohort=enrolled(protocol.cohort),
    )
