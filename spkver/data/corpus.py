"""A corpus: who said what, in which file."""

from dataclasses import dataclass
from pathlib import Path

from spkver.errors import InputError
from spkver.tables import read_table


@dataclass(frozen=True)
class Corpus:
    """Each field maps utterance ids."""

    audio: dict[str, Path]
    texts: dict[str, str]
    speakers: dict[str, str]

    @classmethod
    def read(cls, root: Path) -> "Corpus":
        """A Kaldi-style data directory: `wav.scp`, `text` and `utt2spk`."""
        if not root.is_dir():
            raise InputError(f"{root}: no such directory")
        if (root / "segments").exists():
            raise InputError(f"{root / 'segments'}: not supported; give one file per utterance")
        audio = {}
        for name, line in read_table(root / "wav.scp").items():
            if not line.rest or line.rest.endswith("|"):
                raise line.error("expected an utterance and an audio file; commands are never run")
            audio[name] = root / line.rest
        speakers = read_table(root / "utt2spk")
        for line in speakers.values():
            if len(line.fields) != 1:
                raise line.error("expected an utterance and a speaker")
        return cls(
            audio,
            {name: line.rest for name, line in read_table(root / "text").items()},
            {name: line.fields[0] for name, line in speakers.items()},
        )
