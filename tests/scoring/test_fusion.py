from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from spkver.data.development import development_folds
from spkver.evaluation.metrics import Roc
from spkver.pipeline.task import Task
from spkver.scoring.embeddings import Cosine
from spkver.scoring.fusion import merit_fusion, sum_fusion
from spkver.systems.embedding import train_wccn


def eer(scores, targets):
    return Roc.of(scores, targets).equal_error_rate()


@given(st.integers(0, 999), st.floats(0.01, 100))
def test_merit_sets_a_poor_member_aside_whatever_its_scale(seed, scale):
    torch.manual_seed(seed)
    targets = torch.arange(4000) % 4 == 0
    scores = torch.randn(4000, 2) + targets[:, None] * torch.tensor([3.5, 0.3])
    scaled = scores * torch.tensor([1, scale]) + 5
    fused = merit_fusion(scores, targets)(scores)
    torch.testing.assert_close(merit_fusion(scaled, targets)(scaled), fused, atol=1e-3, rtol=0)
    assert 1.5 * eer(fused, targets) < eer(sum_fusion(scores, targets)(scores), targets)


def test_wccn_takes_out_a_planted_channel():
    speakers = torch.arange(40).repeat_interleave(10)
    vectors = torch.randn(40, 32)[speakers] + 0.3 * torch.randn(400, 32)
    vectors[:, :2] += 6 * torch.randn(400, 2)
    same = (speakers[200:, None] == speakers[200:]).flatten()
    backends = Cosine(vectors[:200].mean(0)), train_wccn(vectors[:200], speakers[:200])
    plain, whitened = (normalize(backend(vectors[200:])) for backend in backends)
    assert 3 * eer((whitened @ whitened.T).flatten(), same) < eer((plain @ plain.T).flatten(), same)


def test_development_trials_cross_sessions(base):
    task = Task.read(base)
    known = {
        n: u._replace(session=str(int(n[-2:]) // 8)) for n, u in task.corpus.utterances.items()
    }
    for corpus, crossed in ((task.corpus, False), (replace(task.corpus, utterances=known), True)):
        pairs = [
            (known[fold.enroll[trial.model][0]].session, known[trial.utterance].session)
            for fold in development_folds(task.protocol, corpus, base)
            for trial in fold.trials
            if trial.target
        ]
        assert pairs and all(first != second for first, second in pairs) == crossed
