"""Which of the enrolled speakers is speaking?"""

import torch
from torch import Tensor

from spkver.evaluation.metrics import Roc


def identification(scores: Tensor, truth: Tensor) -> dict[str, float]:
    """Figures from `scores` [tests, speakers] and each test's own speaker, or -1 for a stranger.

    A tie counts against the right speaker. In the open set a test must also pass a threshold, and
    every test is tried again as a stranger, with its own speaker taken out.
    """
    is_truth = truth[:, None] == torch.arange(scores.shape[1])
    known, right = truth >= 0, scores[is_truth]
    ranks = (scores[known] >= right[:, None]).sum(1)
    found = right.where(ranks == 1, -torch.inf)
    strangers = scores.where(~is_truth, -torch.inf).amax(1)
    targets = torch.arange(len(found) + len(strangers)) < len(found)
    return {
        "closed_set_error": 100 * float((ranks > 1).double().mean()),
        "mean_rank": float(ranks.double().mean()),
        "open_set_eer": 100
        * float(Roc.of(torch.cat([found, strangers]), targets).equal_error_rate()),
    }
