import ast
from pathlib import Path

import pytest

from benchmarks import launches, planted

ON_A_BARE_IMAGE = """
import sys
sys.modules.update(hydra=None, omegaconf=None, soundfile=None, av=None, platformdirs=None)
import tests.devices.standin
from benchmarks.gpu_check import main
main()
ours = [own for name, own in sys.modules.items() if name.startswith(("spkver", "benchmarks"))]
print(*(getattr(own, "__file__", None) or "" for own in ours), sep="\\n")
"""


def test_triton_kernels_compile_for_a100_and_h100(python):
    pytest.importorskip("triton")
    lines = python("-m", "benchmarks.compile_triton").splitlines()
    spilled = {(name, card): int(size) for name, card, _, _, size, *_ in map(str.split, lines)}
    searches = ("forward", "forward_backward", "viterbi")
    for name in ("log_likelihoods", "moments", *searches, *(f"{own}/large" for own in searches)):
        assert spilled[name, "sm_80"] <= 16 and spilled[name, "sm_90"] <= 16


def test_a_sweep_compiles_few_triton_variants(python):
    pytest.importorskip("triton")
    counts = [int(count) for count in python("-m", "benchmarks.triton_variants").split()[1::2]]
    assert len(counts) == 3 and sum(counts) <= 16


def test_gpu_check_on_a_second_device_with_only_what_a_gpu_image_has(python):
    out = python("-c", ON_A_BARE_IMAGE, "--device", "standin", "--small")
    for path in (
        "stored model",
        "feature store",
        "text check",
        "decoding",
        "embedding",
        "gradients",
        "from 64 audio files",
    ):
        assert path in out
    files = [Path(line) for line in out.splitlines() if line.endswith(".py")]
    assert len(files) > 100
    for file in [*files, *Path(__file__).parents[2].glob("spkver/kernels/cuda/*.py")]:
        ast.parse(file.read_text(encoding="utf-8"), file, feature_version=(3, 12))


def test_more_speakers_and_phrases_need_no_more_launches_or_waits():
    small, large = (
        launches.by_stage(planted.yoho_shaped("cpu", n, 10 * n, 6, n), 2) for n in (3, 9)
    )
    assert small["score"]["kernels"] > 0
    assert small["score"]["waits"] > 0
    assert large == small
