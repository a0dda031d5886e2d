import json
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.testing import assert_close

from spkver import serialization
from spkver.batching import batch_size
from spkver.data.audio import Recording, read_audio
from spkver.errors import InputError
from spkver.estimation.projections import Scatter, discriminants, principal_components
from spkver.frontend import Imported
from spkver.frontend.extraction import extract
from spkver.frontend.padding import stretched
from spkver.frontend.silence import audible
from spkver.pipeline.evaluation import evaluate
from spkver.pipeline.experiment import Experiment
from spkver.pipeline.stages import Stages
from spkver.pipeline.workspace import workspace

CPU = torch.device("cpu")
BANDS = {"module": "bands.Bands", "dimensions": 10}


def features_of(settings):
    with workspace(settings) as space:
        frontend = Stages(space, space.task.protocol, settings).frontend
        return space.phrases(frontend, space.task.protocol.tests[:2]).features.read()


def test_the_manuals_example_verifies_speakers(manual, write_module, spkver, corpus, tmp_path):
    command = manual("sh").replace("\\\n", "").replace("root=DIR", f"root={corpus}")
    arguments = shlex.split(command.replace("DIR", str(corpus / "protocol")))[2:]
    small = ["model.gaussians=1", "training.flat_start_iterations=4", "training.iterations=1"]
    status, _, errors = spkver(*arguments, *small, f"out={tmp_path}")
    assert status == 0, errors
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["eer"] < 25 and not any(results["failed_alignments"].values())


def test_changed_source_is_not_answered_from_the_cache(quick, write_module):
    settings = quick.updated({"frontend": BANDS})
    first = features_of(settings)
    write_module({".mT": ".mT * 2"})
    assert_close(features_of(settings), 2 * first)


@pytest.mark.parametrize("kind", ["nn.Parameter", "torch.clone"])
def test_changed_weights_are_not_answered_from_the_cache(quick, write_module, tmp_path, kind):
    loading = f"self.gain = {kind}(torch.load({str(tmp_path / 'gain')!r}))"
    write_module({".mT": ".mT * self.gain", "self.shift = shift": f"self.shift = shift; {loading}"})
    embedding = quick.updated({"system": "embedding", "embedding.module": "bands.Bands"})
    features, scores = [], set()
    for gain in (torch.ones(20), torch.arange(20.0)):
        torch.save(gain, tmp_path / "gain")
        features.append(features_of(quick.updated({"frontend": BANDS})))
        evaluate(embedding.updated({"out": tmp_path}), swept=["system"])
        scores.add((tmp_path / "scores.txt").read_text())
    assert_close(features[1], gain * features[0], atol=1e-3, rtol=1e-4)
    assert len(scores) == 2


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"projection": "lda_speakers", "dimensions": 4, "cmn": False},
        {**BANDS, "projection": "lda", "mfccs": "tandem"},
        {
            **BANDS,
            "projection": "tdnn",
            "tdnn": {"width": 8, "epochs": 1, "verification_epochs": 0},
        },
    ],
    ids=["mfcc", "speakers", "tandem", "tdnn"],
)
def test_a_stored_frontend_gives_the_cached_features_in_any_batch(
    quick, write_module, changes, tmp_path
):
    settings = quick.updated({"frontend": changes})
    with workspace(settings) as space:
        frontend, names = (
            Stages(space, space.task.protocol, settings).frontend,
            space.task.protocol.tests[:4],
        )
        cached = space.phrases(frontend, names).features.each()
        recordings = [read_audio(space.task.corpus.utterances[name].source) for name in names]
    serialization.save(tmp_path / "frontend", frontend)
    loaded, silent = (
        serialization.load(tmp_path / "frontend"),
        Recording("", np.zeros(9000, "f"), recordings[0].rate),
    )
    assert loaded.shift == loaded.sample_rate // 100
    for size in (1, None):
        with batch_size(size), torch.device("meta"):
            nothing, *found = extract(loaded, [silent, *recordings], CPU)
        assert_close(found, cached, atol=2e-3, rtol=1e-3)
        assert nothing.shape == (0, cached[0].shape[1])
    _, samples, rate = recordings[0]
    assert abs(len(found[0]) - 100 * len(audible(samples, rate, loaded.pause_ms)) / rate) < 4


def test_loading_and_plain_experiments_import_no_heavy_library():
    code = "import sys, spkver.pipeline.evaluation; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"transformers", "lightning", "hydra", "spkver.frontend.derived"} & set(
        loaded.split()
    ) == {"spkver.frontend.derived"}


def test_a_projection_is_fitted_on_its_own_protocols_background_alone(quick, write_module):
    settings = quick.updated({"frontend": {**BANDS, "projection": "pca", "cmn": False}})
    with workspace(settings) as space:
        names = space.task.protocol.background[:20]
        frontend = Stages(space, replace(space.task.protocol, background=names), settings).frontend
        frames = space.phrases(frontend, names).features.read()
    assert_close(frames.mean(0), torch.zeros(10), atol=1e-4, rtol=0)
    assert_close(frames.T.cov(correction=0), torch.eye(10), atol=1e-4, rtol=0)


def test_projections_agree_with_scikit_learn():
    labels = torch.randint(5, (400,))
    vectors = (torch.randn(400, 6) + torch.randn(5, 6)[labels]) @ (
        torch.eye(6) + torch.rand(6, 6)
    ) + 9
    ignored = (torch.randn(7, 6), torch.full((7,), -1))
    scatter = Scatter.of([*zip(vectors.split(150), labels.split(150), strict=True), ignored], 6)
    for ours, theirs in [
        (principal_components(scatter, 3), PCA(3, whiten=True)),
        (discriminants(scatter, 3)[0], LinearDiscriminantAnalysis(n_components=3)),
    ]:
        expected = torch.tensor(theirs.fit_transform(vectors.numpy(), labels.numpy())).float()
        assert_close(ours(vectors).abs(), expected.abs(), atol=0.03, rtol=0.02)


def test_frames_are_repeated_or_thinned_row_by_row():
    values = torch.arange(6.0).expand(2, 6)[..., None]
    found = stretched(values, torch.tensor([3, 6]), torch.tensor([6, 2]), 6)[..., 0]
    assert found[0].tolist() == [0, 0, 1, 1, 2, 2] and found[1, :2].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("name", "options", "change", "message"),
    [
        ("bands.Missing", {}, {}, "cannot import"),
        ("no such", {}, {}, "cannot import"),
        ("collections.Counter", {}, {}, "not a subclass of torch.nn.Module"),
        ("bands.Bands", {"size": 3}, {}, "unexpected keyword argument 'size'"),
        ("bands.Bands", {}, {", lengths // self.shift + 1": ""}, "must return"),
        ("bands.Bands", {}, {"lengths // self.shift + 1": "lengths"}, "must return"),
        ("bands.Bands", {}, {"+ 1e-6": "- 1e9"}, "not finite"),
    ],
)
def test_a_bad_module_is_named(write_module, name, options, change, message):
    write_module(change)
    with pytest.raises(InputError, match=message):
        Imported(name, options, 8000)(torch.randn(1, 4000), torch.tensor([4000]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frontend": {"module": "a.B", "pretrained": "c"}}, "not both"),
        ({"frontend.mfccs": "align"}, "needs a frontend.projection"),
        ({"frontend": {"projection": "pca", "dimensions": 500}}, "the features have only"),
        (
            {"frontend": {"projection": "pca", "mfccs": "score"}, "system": "gmm_ubm"},
            "is not for gmm_ubm",
        ),
        ({"frontend.projection": "lda_speakers"}, "needs frontend.cmn=false"),
        ({"system": "embedding"}, "needs embedding.module"),
    ],
)
def test_settings_that_cannot_work_are_refused(quick, changes, message):
    with pytest.raises(InputError, match=message):
        evaluate(quick.updated(changes), swept=["system"])


def test_the_text_check_hears_a_changed_network(quick, write_module, tmp_path):
    loading = f"self.gain = torch.load({str(tmp_path / 'gain')!r})"
    write_module({".mT": ".mT * self.gain", "self.shift = shift": f"self.shift = shift; {loading}"})
    settings, shortfalls = quick.updated({"frontend": BANDS, "text.wrong": "one_word"}), []
    for gain in (torch.ones(20), torch.arange(20.0) < 5):
        torch.save(gain, tmp_path / "gain")
        with workspace(settings) as space:
            shortfalls.append(
                Experiment(space, settings).shortfalls(space.task.protocol.trials[-9:])
            )
    assert not shortfalls[0].allclose(shortfalls[1])
