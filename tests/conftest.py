import os
import subprocess
import sys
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


@pytest.fixture(scope="session")
def base(corpus, tmp_path_factory):
    """Small settings for that corpus, with a cache that tests share. `best` has its own sizes."""
    from spkver.settings import Settings

    where = {"corpus.root": corpus, "protocol.dir": corpus / "protocol"}
    return Settings().updated(
        {**where, "model.gaussians": 2, "out": tmp_path_factory.mktemp("out")}
    )


@pytest.fixture
def where(corpus, tmp_path):
    """That corpus, and a new folder, as overrides."""
    return [f"corpus.root={corpus}", f"protocol.dir={corpus / 'protocol'}", f"out={tmp_path}/out"]


@pytest.fixture
def spkver(capsys):
    """Runs the command, and returns its status, output and errors."""
    from spkver.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(own) for own in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def python():
    """Runs Python in a process of its own, with Triton's compiler and not its interpreter."""

    def run(*arguments, cwd=Path(__file__).parents[1]):
        environment = {key: own for key, own in os.environ.items() if key != "TRITON_INTERPRET"}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=environment, text=True, capture_output=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
