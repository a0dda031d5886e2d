"""The one error that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names the cause."""


class ShortOfDataError(InputError):
    """The settings ask for more utterances or speakers than the corpus has."""


class UnreadError(InputError):
    """A setting has no effect, in this cell or in any other of its sweep."""


_problems: ContextVar[list[str] | None] = ContextVar("problems", default=None)


def complain(error: InputError) -> None:
    """Raise an error that a reader could step over, unless problems are being collected."""
    problems = _problems.get()
    if problems is None:
        raise error
    problems.append(str(error))


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather the block's complaints, and the error that ends it, instead of raising them."""
    problems: list[str] = []
    token = _problems.set(problems)
    try:
        yield problems
    except InputError as error:
        problems.append(str(error))
    finally:
        _problems.reset(token)


def listed(names: Iterable[str], most: int = 10) -> str:
    """Join names for a message, counting those that would make it too long."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
