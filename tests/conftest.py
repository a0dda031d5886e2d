import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared, with real speech and other tools' files, is not here")
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Twelve synthetic voices. Copy it before changing it."""
    from spkver.data.synthetic import synthesize_corpus

    root = tmp_path_factory.mktemp("corpus")
    synthesize_corpus(root, speakers=12)
    return root


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
