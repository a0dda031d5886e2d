"""Run by `make test-slurm`: the name keeps it out of the quick tests."""

import json
import subprocess

import numpy as np


def test_a_sweep_through_the_gpu_profile(spkver, corpus, tmp_path):
    where = [f"corpus.root={corpus}", f"protocol.dir={corpus / 'protocol'}", "device=cpu"]
    sweep = ["evaluate", "-m", *where, "model.gaussians=1,0,2", "cache.dir=null"]
    status, _, errors = spkver(*sweep, f"out={tmp_path}/slurm", "hydra/launcher=slurm_gpu")
    assert status == 2 and "1 of 3 cells failed" in errors
    jobs = subprocess.check_output(["scontrol", "--oneliner", "show", "jobs"], text=True)
    assert sum("JobName=spkver" in job and "gpu:1" in job for job in jobs.splitlines()) == 3

    spkver(*sweep, f"out={tmp_path}/here")
    for cell in ("model.gaussians=1", "model.gaussians=2"):
        there, here = (tmp_path / own / cell / "results.json" for own in ("slurm", "here"))
        assert json.loads(there.read_text())["eer"] == json.loads(here.read_text())["eer"]
    assert "| 0 | failed |" in spkver("report", tmp_path / "slurm")[1]


def test_training_spans_two_nodes(spkver, corpus, tmp_path):
    where = [f"corpus.root={corpus}", f"protocol.dir={corpus / 'protocol'}", "device=cpu"]
    for nodes, devices in ((2, 2), (1, 1)):
        ranks = f"training.nodes={nodes}", f"training.devices={devices}", "model.gaussians=2"
        folders = f"out={tmp_path}/{nodes}", f"cache.dir={tmp_path}/cache{nodes}"
        assert spkver("evaluate", *where, *ranks, *folders)[::2] == (0, "")
    jobs = subprocess.check_output(["scontrol", "--oneliner", "show", "jobs"], text=True)
    assert "NumNodes=2" in jobs
    there, here = (np.loadtxt(tmp_path / nodes / "scores.txt", usecols=2) for nodes in "21")
    np.testing.assert_allclose(there, here, atol=0.02)
