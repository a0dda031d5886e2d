import shutil
from pathlib import Path

import numpy as np
import pytest

from spkver.errors import InputError
from spkver.interchange.kaldi_archives import read_archive, write_archive
from spkver.pipeline.evaluation import evaluate
from spkver.pipeline.export import export_features
from spkver.settings import Settings


def scores(settings, out):
    evaluate(settings.updated({"out": out}))
    return np.loadtxt(Path(out, "scores.txt"), usecols=2)


@pytest.mark.parametrize(("form", "script"), [("kaldi", "feats.scp"), ("htk", "htk.scp")])
def test_our_features_score_as_their_audio_does(spkver, corpus, base, tmp_path, form, script):
    bare = tmp_path / "no audio"
    shutil.copytree(corpus, bare, ignore=shutil.ignore_patterns("wav.scp", "audio"))
    assert spkver("features", form, f"corpus.root={corpus}", f"out={bare}")[0] == 0
    ready = base.updated({"corpus.root": bare, "corpus.features": bare / script})
    np.testing.assert_allclose(
        scores(ready, tmp_path / "a"), scores(base, tmp_path / "b"), atol=1e-3
    )


def test_features_that_do_not_belong_together_are_refused(corpus, base, tmp_path):
    script = export_features(Settings().updated({"corpus.root": corpus, "out": tmp_path}))
    ready = base.updated({"corpus.features": script})
    with pytest.raises(InputError, match=r"both corpus\.features and background\.features"):
        evaluate(ready.updated({"background.root": corpus, "protocol.allow_overlap": True}))
    matrices = list(read_archive(tmp_path / "feats.ark"))
    write_archive(tmp_path / "feats.ark", [*matrices[:-1], (matrices[-1][0], np.ones((99, 7)))])
    with pytest.raises(InputError, match="features of 7 dimensions, where the first have 40"):
        evaluate(ready)
