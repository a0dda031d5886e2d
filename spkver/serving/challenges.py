"""Prompts that can be answered once, and not for long. They are files, which all workers share."""

import json
from pathlib import Path
from time import time
from uuid import uuid4

from spkver.files import write_json


def issue(path: Path, text: str, seconds: float) -> None:
    """In place of any earlier one."""
    path.parent.mkdir(0o700, exist_ok=True)
    write_json(path, {"text": text, "expires": time() + seconds})


def take(path: Path) -> str | None:
    """The text, for the first who asks in time. Only one rename can succeed."""
    try:
        taken = path.rename(path.with_name(f".{uuid4().hex}"))
    except FileNotFoundError:
        return None
    try:
        prompt = json.loads(taken.read_bytes())
        return prompt["text"] if time() < prompt["expires"] else None
    finally:
        taken.unlink()
