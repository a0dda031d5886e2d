"""The features that a script file lists, whichever toolkit they are for."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spkver.data.htk import stem_for
from spkver.data.source import Source
from spkver.errors import InputError
from spkver.files import write_text
from spkver.interchange.binary import opened
from spkver.interchange.htk_features import HtkFeatures, read_htk, write_htk
from spkver.interchange.kaldi_archives import is_matrix, read_matrix


def read_features(source: Source) -> np.ndarray:
    """[frames, dim] in float32, from a Kaldi matrix or an HTK file."""
    with opened(source.path, source.offset or 0) as file:
        kaldi = source.offset or is_matrix(file.read(8))
        file.seek(source.offset or 0)
        matrix = read_matrix(file) if kaldi else None
    frames = read_htk(source.path).frames if matrix is None else matrix
    if not np.isfinite(frames := np.ascontiguousarray(frames, np.float32)).all():
        raise InputError(f"{source.path}: holds features that are not finite numbers")
    return frames


def write_htk_files(script: Path, named: Iterable[tuple[str, HtkFeatures]]) -> Path:
    """A file for each utterance, in a folder named like the script that lists them."""
    lines = []
    for name, features in named:
        write_htk(path := script.absolute().with_suffix("") / f"{stem_for(name)}.htk", features)
        lines.append(f'"{path}"\n' if " " in str(path) else f"{path}\n")
    write_text(script, "".join(lines))
    return script
