"""Fetching open corpora from their public homes."""

import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.request import urlopen

from tqdm.auto import tqdm

from spkver.errors import InputError

_MOST_BYTES = 20 * 2**30  # unpacked


class Home(NamedTuple):
    repository: str  # on GitHub
    credit: str

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repository}/archive/HEAD.tar.gz"


HOMES = {
    "an4": Home("cmusphinx/an4", "Carnegie Mellon University; see its LICENSE"),
    "arabic_digits": Home(
        "abdulkaderghandoura/arabic-speech-commands-dataset",
        "Ghandoura, Hjabo and Al Dakkak; CC BY 4.0",
    ),
    "audiomnist": Home("soerenab/AudioMNIST", "the AudioMNIST authors; MIT"),
    "children": Home("jimbozhang/speechocean762", "Zhang and others; free for any use"),
    "telephone": Home("wake-up-word/wuw-corpus-ii", "Kepuska, WUW Corpus II; CC BY-SA 4.0"),
    "fsdd": Home("Jakobovski/free-spoken-digit-dataset", "Jackson and others; CC BY-SA 4.0"),
}


def download(name: str, target: Path, url: str | None = None) -> None:
    """One of the `HOMES`, from there or from a mirror, as a data directory with two folds."""
    from spkver.data import open_corpora  # which needs an audio library

    url = url or HOMES[name].url
    with new_folder(target) as folder, TemporaryDirectory(dir=folder.parent) as scratch:
        archive, unpacked = Path(scratch, "archive"), Path(scratch, "unpacked")
        try:
            _fetch(url, archive)
            _unpack(archive, unpacked)
        except (OSError, EOFError, ValueError, HTTPException, tarfile.TarError) as error:
            raise InputError(f"{url}: {str(error).splitlines()[0].rstrip(':')}") from None
        inside = list(unpacked.iterdir())
        source = inside[0] if len(inside) == 1 and inside[0].is_dir() else unpacked
        if lay_out := {"children": open_corpora.children, "telephone": open_corpora.telephone}.get(
            name
        ):
            lay_out(source, folder)
        else:
            source.replace(folder)
            with suppress(InputError):  # too little for folds; its own layout still serves
                open_corpora.add_lists(folder, name)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """A folder to make and fill, which appears as `target` only once it is whole."""
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target}: is not empty")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        yield (folder := Path(scratch, target.name))
        folder.replace(target)


def _fetch(url: str, path: Path) -> None:
    with urlopen(url, timeout=60) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm.wrapattr(response, "read", size, desc="downloading", disable=None) as watched:
            shutil.copyfileobj(watched, file)
        if size and file.tell() < size:
            raise EOFError("the download was cut short")


def _unpack(archive: Path, folder: Path) -> None:
    """Only files and folders, and only inside `folder`."""
    folder.mkdir()
    with tarfile.open(archive) as tar:
        members = [member for member in tar if member.isfile() or member.isdir()]
        if sum(member.size for member in members) > _MOST_BYTES:
            raise ValueError(f"unpacks to more than {_MOST_BYTES >> 30} GB")
        tar.extractall(folder, members, filter="data")
