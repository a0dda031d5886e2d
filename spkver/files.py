"""Writing files so that a reader, or a crash, never meets half of one."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

PARTIAL = ".partial"
"""The suffix of a file that is still being written."""

FAILURE = "failed.json"
"""What a cell of a sweep leaves in its folder unless it ends well."""

RUN_FILES = ("results.json", "scores.txt", "key.txt", "det.png", "roc.png")
"""What a run leaves. The first is written last, and marks a folder whose files belong together."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem[:50]}.{uuid4().hex[:8]}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    strict = json.loads(json.dumps(value), parse_constant=str)  # JSON has no infinity
    write_text(path, json.dumps(strict, indent=2, ensure_ascii=False) + "\n")


def set_aside(paths: Iterable[Path]) -> None:
    """Rename an earlier run's files to `NAME.old`, so that none passes for a failed run's."""
    for path in paths:
        with suppress(FileNotFoundError):
            path.replace(f"{path}.old")


def discard_aside(paths: Iterable[Path]) -> None:
    for path in paths:
        Path(f"{path}.old").unlink(missing_ok=True)
