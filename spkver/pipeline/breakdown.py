"""A run's figures for parts of its trials."""

from typing import Any

import torch
from torch import Tensor

from spkver.evaluation.metrics import Roc
from spkver.pipeline.task import Task
from spkver.scoring.trials import WRONG_TEXT


def breakdowns(task: Task, scores: Tensor, targets: Tensor) -> dict[str, Any]:
    """By the claimed speaker's gender and, if any prompt is wrong, by the four kinds of trial."""
    trials = task.protocol.trials
    genders = {m: task.corpus.genders.get(task.speaker_of(m)) for m in task.protocol.enroll}
    by_gender, by_kind = {}, {}
    for gender in sorted(set(filter(None, genders.values()))):
        among = torch.tensor([genders[trial.model] == gender for trial in trials])
        if figures := _eer(scores[among], targets[among]):
            by_gender[gender] = {"trials": int(among.sum()), **figures}

    speaker, text = torch.tensor([(trial.target, task.said(trial)) for trial in trials]).T
    for who, by_speaker in (("target", speaker), ("impostor", ~speaker)):
        for what, by_text in (("right", text), ("wrong", ~text)):
            if (among := by_speaker & by_text).any() and not text.all():
                by_kind[f"{who}, {what} text"] = {
                    "trials": int(among.sum()),
                    "text_passed": 100 * float((scores[among] > WRONG_TEXT).double().mean()),
                    **_eer(scores[among | targets], targets[among | targets]),
                }
    return {"by_gender": by_gender, "by_kind": by_kind}


def _eer(scores: Tensor, targets: Tensor) -> dict[str, float]:
    both = targets.any() and not targets.all()
    return {"eer": 100 * float(Roc.of(scores, targets).equal_error_rate())} if both else {}
