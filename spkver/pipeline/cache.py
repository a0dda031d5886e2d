"""Results kept on disk under a hash of all that they depend on."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from filelock import FileLock
from safetensors.torch import load_file, save_file
from torch import Tensor

from spkver.files import replacing

Entry = dict[str, Tensor]


class Cache:
    """With no folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def fetch(self, stage: str, inputs: object, compute: Callable[[], Entry]) -> Entry:
        """What `compute` gave for these `inputs`, whose `repr` must show all that matters."""
        if self.folder is None:
            return compute()
        key = hashlib.sha256(repr((_source_digest(), inputs)).encode()).hexdigest()[:32]
        path = self.folder / stage / f"{key}.safetensors"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with replacing(path) as partial:
                    save_file({name: own.cpu().clone() for name, own in compute().items()}, partial)
        return load_file(path)


def stamp(path: Path) -> tuple:
    """What changes whenever a file does: its change time cannot be set back."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
