"""Finding evaluation speech that another corpus holds in another file format."""

from xxhash import xxh3_64_intdigest

from spkver.data.audio import read_audio
from spkver.pipeline.task import Task


def recoded_copies(task: Task) -> list[str]:
    """The background utterances with the words and the samples of an evaluation utterance."""
    background, evaluated = task.protocol.background, task.protocol.evaluated
    shared = set(map(task.prompt, background)) & set(map(task.prompt, evaluated))

    def hashes(names: list[str]) -> dict[int, str]:
        found = {}
        for name in (name for name in names if task.prompt(name) in shared):
            if (samples := read_audio(task.corpus.utterances[name].source).samples).any():
                found[xxh3_64_intdigest(samples.tobytes())] = name
        return found

    tested = hashes(evaluated)
    return [name for key, name in hashes(background).items() if key in tested]
