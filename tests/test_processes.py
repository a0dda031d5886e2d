import os
import signal
import sys

import pytest
import torch

from spkver.errors import InputError
from spkver.processes import one_core_each

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def _two_cores():
    cores = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.ones(10**6).exp()  # so that OpenMP has threads, which a fork leaves behind
    yield
    torch.set_num_threads(cores)


@pytest.mark.parametrize("fork", [False, True])
def test_each_job_runs_on_one_core(fork):
    def work(job):
        return int(torch.ones(10**6).sum()) * job, torch.get_num_threads(), os.getpid() != parent

    parent = os.getpid()
    assert list(one_core_each(work, 5, fork)) == [(10**6 * job, 1, fork) for job in range(5)]
    assert torch.get_num_threads() == 2


def test_a_workers_error_and_its_death_each_give_one_line():
    def refuse(job):
        raise InputError("a.wav: empty file")

    with pytest.raises(InputError, match=r"^a\.wav: empty file$"):
        list(one_core_each(refuse, 4, True))
    with pytest.raises(ChildProcessError, match="a worker was killed"):
        list(one_core_each(lambda job: os.kill(os.getpid(), signal.SIGKILL), 4, True))
