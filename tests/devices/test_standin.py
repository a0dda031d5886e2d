"""All that takes a device, on one that is not the CPU."""

import json
import shlex

import numpy as np
import pytest

from spkver.cli.main import VERBS
from spkver.data.kaldi import read_data_directory
from tests import trees

ON_STANDIN = ("-m", "tests.devices.standin")
WITHOUT_A_DEVICE = {
    "speakers",
    "report",
    "cache",
    "check",
    "download",
    "prepare",
    "metrics",
    "fuse",
    "rerun",
}
QUICK = "training.iterations=1 training.flat_start_iterations=4"
MISUSE = """
from tests.devices.standin import DEVICE, torch
held = torch.arange(3, device=DEVICE)
print(held.device, (held * 2).tolist())
for misuse in (held.numpy, lambda: held + torch.ones(3), lambda: torch.ones(3)[held]):
    try:
        misuse()
    except (RuntimeError, TypeError):
        print("refused")
"""


def test_it_holds_values_and_refuses_what_a_gpu_would(python):
    assert python("-c", MISUSE).splitlines() == ["standin:0 [0, 2, 4]", *["refused"] * 3]


SHARING = """
from tests.devices.standin import CPU, DEVICE, torch
from benchmarks import planted
from spkver.sharing import sharing
work = planted.yoho_shaped("cpu", 4, 20, 4, 2)
for system in ("hmm_mllr", "gmm_ubm", "hmm_jfa", "dtw"):
    changes = {"system": system, "normalization": "snorm", "model": {"gaussians": 2, "channels": 2}}
    method = work.trained(planted.Settings().updated(changes))
    with sharing([CPU, DEVICE]):
        shared = work.scores(method)
    print(torch.allclose(shared, work.scores(method), atol=0.01, rtol=0.01))
"""


def test_two_devices_share_enrolment_and_scoring(python):
    assert python("-c", SHARING).split() == ["True"] * 4


def test_every_verb(python, spkver, corpus, tmp_path):
    known = read_data_directory(corpus).utterances
    said = {name: f"{own.source.path} --text '{own.text}'" for name, own in known.items()}
    data = f"corpus.root={corpus} protocol.dir={corpus}/protocol cache.dir={tmp_path}/cache"
    for speaker, digit, take in np.ndindex(4, 10, 2):
        path = tmp_path / f"fsdd/{digit}_s{speaker}_{take}.wav"
        trees.Voices().write(path, str(digit), speaker, kind="WAV")
    on_cpu = f"evaluate {data} {QUICK} model.gaussians=2"
    assert spkver(*on_cpu.split(), "device=cpu", f"out={tmp_path}/cpu")[0] == 0
    jobs = [
        on_cpu,
        f"evaluate {data} system=gmm_ubm model.gaussians=4 frontend=thesis_gmm",
        f"train {data} {QUICK} system=hmm_jfa frontend.pitch=true normalization=snorm",
        f"features htk corpus.root={corpus}",
        f"demo {QUICK} model.gaussians=1",
        f"reproduce table7 {data} {QUICK} model.gaussians=2",
        f"reproduce opw_table1 corpus=fsdd corpus.root={tmp_path}/fsdd {QUICK}",
    ]
    store, test = f"--store {tmp_path}/store", known["s00-07"].source.path
    voices = [known[name] for name in ("s00-08", "s02-07", "s02-08", "s04-07")]
    rows = "".join(f'{v.speaker},{v.source.path},"{v.text}"\n' for v in voices)
    (tmp_path / "voices.csv").write_text(f"speaker,path,text\n{rows}")
    everyday = [
        f"enroll s00 {said['s00-00']} {store} --model {tmp_path}/2/model.safetensors",
        *(f"enroll s00 {said[f's00-0{take}']} {store} --add --force" for take in range(1, 6)),
        f"calibrate {tmp_path}/voices.csv {store} --false-accepts 50",
        f"verify s00 {said['s00-07']} {store} --plot {tmp_path}/why.png",
        f"identify {said['s00-07']} {store}",
        f"prompt {store}",
        f"recognize {test} --grammar pairs --second-opinion 0.5",
        f"align {said['s00-07']}",
    ]
    lines = [f"{job} device=standin out={tmp_path}/{index}" for index, job in enumerate(jobs)]
    lines += [f"{line} --device standin" for line in everyday]
    assert {line.split()[0] for line in lines} == set(VERBS) - WITHOUT_A_DEVICE
    out = python(*ON_STANDIN, "tests.devices.verbs", *lines)
    for line in everyday[-5::4]:  # verify, and align
        assert spkver(*shlex.split(line))[1] in out

    results = json.loads((tmp_path / "0/results.json").read_text())
    assert results["device"] == "standin:0"
    assert {"train", "enroll", "score"} <= set(
        results["seconds"]
    )  # and not the CPU's, from the cache
    ours, cpu = (np.loadtxt(tmp_path / out / "scores.txt", usecols=2) for out in ("0", "cpu"))
    assert ours == pytest.approx(cpu, abs=1e-2)
