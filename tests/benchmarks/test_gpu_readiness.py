import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import launches, planted


def python(*arguments):
    environment = {name: own for name, own in os.environ.items() if name != "TRITON_INTERPRET"}
    root = Path(__file__).parents[2]
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=root, env=environment, text=True
    )


def test_triton_kernels_compile_for_a100_and_h100():
    pytest.importorskip("triton")
    built = {
        tuple(line.split()[:2]) for line in python("-m", "benchmarks.compile_triton").splitlines()
    }
    for name in ("log_likelihoods", "moments", "forward", "forward_backward", "viterbi"):
        assert {(name, "sm_80"), (name, "sm_90")} <= built


def test_gpu_check_rehearses_without_hydra_or_soundfile():
    script = (
        "import sys; sys.modules.update(hydra=None, omegaconf=None, soundfile=None);"
        "from benchmarks.gpu_check import main; main()"
    )
    assert "Table 2 grid" in python("-c", script, "--device", "cpu", "--small")


def test_more_speakers_and_phrases_need_no_more_launches_or_waits():
    small, large = (
        launches.by_stage(planted.yoho_shaped("cpu", n, 10 * n, 6, n), 2) for n in (3, 9)
    )
    assert small["score"]["kernels"] > 0
    assert small["score"]["waits"] > 0
    assert large == small
