"""Losses of `scores` [tests, speakers], given each test's true speaker [tests]."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, softplus


class Softmax(nn.Module):
    """The cross-entropy of the speaker, whose score must lead by a `margin`."""

    def __init__(self, margin: float = 0.0) -> None:
        super().__init__()
        self.margin, self.log_scale = margin, nn.Parameter(torch.ones((), device="cpu"))

    def forward(self, scores: Tensor, speakers: Tensor) -> Tensor:
        lowered = scores - self.margin * one_hot(speakers, scores.shape[1])
        return cross_entropy(self.log_scale.exp() * lowered, speakers)


class Pairwise(nn.Module):
    """Cllr in nats, after a scale and a shift that are learnt."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.ones((), device="cpu"))
        self.shift = nn.Parameter(torch.zeros((), device="cpu"))

    def forward(self, scores: Tensor, speakers: Tensor) -> Tensor:
        ratios = self.log_scale.exp() * scores + self.shift
        targets = one_hot(speakers, scores.shape[1]).bool()
        return (softplus(-ratios[targets]).mean() + softplus(ratios[~targets]).mean()) / 2
