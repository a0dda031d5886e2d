"""Several systems whose scores are fused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spkver.errors import InputError
from spkver.settings import METHOD
from spkver.settings.changes import flattened, one_of
from spkver.settings.parts import setting


@dataclass(frozen=True)
class FusionSystem:
    """A member is a system's name, or the settings in which it differs from the whole."""

    members: Sequence[str | Mapping[str, Any]] = setting("fusion.members")
    also: Sequence[str | Mapping[str, Any]] = ()  # for a recipe that adds to another's

    def changes(self) -> list[dict[str, Any]]:
        """What each member sets for itself, by dotted name."""
        members = *self.members, *self.also
        every = [flattened(m) if isinstance(m, Mapping) else {"system": m} for m in members]
        for changes in every:
            if "system" not in changes:
                raise InputError(f"fusion.members: {changes} must name a single system")
            for key in changes:
                one_of("fusion.members may change", key.partition(".")[0], METHOD)
        return every
