"""Training on several nodes: `srun` starts a rank for each device, and this process waits for them.

The job and its result pass through a private folder of the cache, which all nodes must see.
"""

import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins.environments import SLURMEnvironment

from spkver.cache import active_cache
from spkver.devices import CPU
from spkver.errors import InputError
from spkver.files import write_text
from spkver.journal import journal, log_folder
from spkver.training.trainer import SummingRanks, fit

_RANK = (
    "import sys; sys.path[:] = sys.argv[2:];"
    "from spkver.training.nodes import run_rank; run_rank(sys.argv[1])"
)
_JOB, _RESULT, _ERROR = "job.pt", "result.pt", "error.txt"


def fit_on_nodes(
    module: LightningModule,
    epochs: int,
    device: torch.device,
    devices: int,
    logger: str | None,
    nodes: int,
) -> None:
    """As `fit`, for a module that sums its own statistics."""
    if not shutil.which("srun"):
        raise InputError(f"training.nodes={nodes} needs Slurm's srun")
    cache = active_cache()
    with TemporaryDirectory(dir=cache.folder if cache else Path.cwd()) as name:
        folder = Path(name).absolute()
        torch.save(
            (module, epochs, device.type, devices, logger, nodes, log_folder()), folder / _JOB
        )
        tasks = f"--nodes={nodes}", f"--ntasks={nodes * devices}", f"--ntasks-per-node={devices}"
        ranks = sys.executable, "-c", _RANK, str(folder), *sys.path
        command = "srun", "--quiet", "--kill-on-bad-exit", *tasks, *ranks
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if (folder / _ERROR).exists():
            raise InputError((folder / _ERROR).read_text())
        if done.returncode:
            raise ChildProcessError(f"training on {nodes} nodes stopped: {_cause(done.stderr)}")
        module.load_state_dict(torch.load(folder / _RESULT, CPU))


def run_rank(name: str) -> None:
    folder = Path(name)
    if not folder.is_dir():
        raise SystemExit(f"Error: a node cannot see {folder.parent}; cache.dir must be shared")
    module, epochs, kind, devices, logger, nodes, logs = torch.load(
        folder / _JOB, CPU, weights_only=False
    )
    cluster = SLURMEnvironment(auto_requeue=False)
    options = {"num_nodes": nodes, "plugins": [cluster], "strategy": SummingRanks()}
    try:
        with journal(logs, CPU) if logs else nullcontext():
            fit(module, epochs, torch.device(kind), devices, logger, **options)
    except InputError as error:
        write_text(folder / _ERROR, str(error))
        raise SystemExit(2) from None
    if cluster.global_rank() == 0:
        torch.save(module.state_dict(), folder / _RESULT)


def _cause(errors: str) -> str:
    """The first line that names an error: the later ones are the other ranks' being stopped."""
    lines = errors.strip().splitlines() or ["it gave no reason"]
    return next((line for line in lines if "error:" in line.lower()), lines[-1])
