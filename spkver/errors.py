"""The one error that users are meant to read."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names the cause."""


def listed(names: Iterable[str], most: int = 10) -> str:
    """Join names for a message, counting those that would make it too long."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
