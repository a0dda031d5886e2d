"""What a run really estimated, which may be less than its settings asked for."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from spkver.data.protocol import Protocol
from spkver.models.background import Background
from spkver.pipeline.task import Task
from spkver.settings.methods import TRANSFORMS
from spkver.systems import Speakers, System
from spkver.systems.methods import Method

Estimates = dict[str, Any]

_COUNTS = (
    *("gaussians", "gaussians_asked", "states", "states_short_of_data"),
    *("classes", "classes_asked"),
)
"""0 for a system that has none of them, and added up over a fusion's members."""


def estimates(
    task: Task, protocol: Protocol, method: Method, system: System, clients: Speakers
) -> Estimates:
    mixtures, asked = system.mixtures, method.reading.values
    transforms = [] if clients.transforms is None else clients.transforms.sum(0).tolist()
    found: Estimates = {**dict.fromkeys(_COUNTS, 0), "untrained_phones": []}
    if mixtures:
        found |= _of_mixtures(task, mixtures, asked.get("model.gaussians"))
    if transforms:  # the classes with a transform of their own, on average over the models
        found["classes"] = sum(transforms) / max(1, int((clients.phrases > 0).sum()))
        found["classes_asked"] = asked.get("adaptation.classes", 0)
    return found | {
        "transforms": dict(zip(TRANSFORMS, transforms, strict=False)),
        "failed_alignments": {
            "background": mixtures.history[-1].failed if mixtures and mixtures.history else 0,
            "enrollment": sum(map(len, protocol.enroll.values())) - int(clients.phrases.sum()),
        },
    }


def together(members: Sequence[Estimates]) -> Estimates:
    """Of a fusion's members, with their counts added up."""
    if len(members) == 1:
        return members[0]
    total: Estimates = {"members": list(members)}
    for name in _COUNTS:
        total[name] = sum(member[name] for member in members)
    for name in ("transforms", "failed_alignments"):
        total[name] = Counter()
        for member in members:
            total[name].update(member[name])
    total["untrained_phones"] = sorted({p for m in members for p in m["untrained_phones"]})
    return total


def _of_mixtures(task: Task, mixtures: Background, asked: int | None) -> Estimates:
    model, units, history = mixtures
    seen = model.occupancy[0] > 0
    sizes = model.sizes[seen]
    words = {word for prompt in task.prompts.values() for word in prompt}
    needed = {p for word in words for phones in task.lexicon.pronunciations(word) for p in phones}
    trained = {units.labels[pdf][0] for pdf in seen.nonzero()[:, 0].tolist()}
    return {
        "gaussians": int(sizes.sum()),
        "gaussians_asked": asked * len(sizes) if asked else int(sizes.sum()),
        "states": len(sizes),
        "states_short_of_data": int((sizes < (asked or 0)).sum()),
        "untrained_phones": sorted(needed & {name for name, _ in units.labels} - trained),
        "log_likelihood_per_frame": history[-1].log_likelihood if history else None,
    }
