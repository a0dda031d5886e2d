"""Ordinary flags, for the verbs that take no Hydra overrides."""

from argparse import ArgumentParser
from typing import NoReturn

from spkver.errors import InputError


class Parser(ArgumentParser):
    """Its errors are one line, like all others."""

    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(f"spkver {verb}", description=description)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see: {self.prog} --help)")
