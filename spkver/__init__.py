"""Text-dependent speaker verification with phonetic HMMs."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Gmm": "models.gmm",
    "Hmm": "models.hmm",
    "Mllr": "estimation.mllr",
    "InputError": "errors",
    "Recognizer": "serving.recognizer",
    "Settings": "settings",
    "Verifier": "serving.verifier",
    "evaluate": "pipeline.evaluation",
    "train": "pipeline.packaging",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that the command starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'spkver' has no attribute '{name}'")
    return getattr(import_module(f"spkver.{_HOMES[name]}"), name)
