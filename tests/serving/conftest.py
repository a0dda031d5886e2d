import shutil

import pytest

from spkver import Verifier, train
from spkver.data.kaldi import read_data_directory


@pytest.fixture(scope="session")
def model(base, tmp_path_factory):
    """Trained on the background list alone, so that the clients are new to it."""
    return train(
        base.updated(
            {
                "system": "fusion",
                "fusion.members": ["hmm_mllr_map", "gmm_jfa"],
                "out": tmp_path_factory.mktemp("model"),
            }
        )
    )


@pytest.fixture(scope="session")
def said(corpus):
    known = read_data_directory(corpus).utterances
    return lambda name: (known[name].source.path, known[name].text)


@pytest.fixture(scope="session")
def enrolled(model, said, tmp_path_factory):
    verifier = Verifier(tmp_path_factory.mktemp("store"), model)
    for name, speaker in (("alice", "s00"), ("José 2", "s02")):
        verifier.enroll(name, *zip(*(said(f"{speaker}-{i:02}") for i in range(6)), strict=True))
    return verifier.store.folder


@pytest.fixture
def store(enrolled, tmp_path):
    return shutil.copytree(enrolled, tmp_path / "store")
