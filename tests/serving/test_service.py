import os
import shutil
import socket
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from runpy import run_path
from urllib.request import urlopen

import av
import pytest

from spkver import Verifier
from spkver.data.audio import read_audio

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/voice_login"
WORKERS = """
import os, sys, torch
from concurrent.futures import ThreadPoolExecutor
from spkver import Verifier

store, *claim = sys.argv[1:]
torch.set_num_threads(2)
torch.ones(2000, 2000).exp().sum()  # OpenMP's threads start before the fork
verifier = Verifier(store)
expected = verifier.verify("alice", *claim)
if not (worker := os.fork()):
    with ThreadPoolExecutor(4) as pool:
        decisions = set(pool.map(lambda _: verifier.verify("alice", *claim), range(16)))
    os._exit(0 if decisions == {expected} == {verifier.verify("alice", *claim)} else 1)
print(expected.accepted, os.waitpid(worker, 0)[1], torch.get_num_threads())
"""


def run(*arguments, **environment):
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=200)
    return done.returncode, done.stdout.decode()


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_in_a_forked_worker_agree_with_its_parent(store, said, layer):
    done = run("-c", WORKERS, store, *said("s00-07"), NUMBA_THREADING_LAYER=layer)
    assert done == (0, "True 0 2\n")


def test_kernels_compile_with_nowhere_to_cache_them(tmp_path):
    """A file stands where each folder would be, which stops root too."""
    shutil.copytree(
        ROOT / "spkver", tmp_path / "spkver", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "spkver/kernels/cpu/__pycache__").touch()
    code = (
        "from spkver.kernels.cpu import runtime as r; print(r.__file__, r._on_each_thread._cache)"
    )
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.devnull)
    done = run("-P", "-c", code, PYTHONPATH=str(tmp_path), **nowhere)
    assert done[0] == 0 and done[1].startswith(f"{tmp_path}/spkver/") and "NullCache" in done[1]


def as_a_browser_records(path):
    """Opus in WebM, with no duration."""
    _, samples, rate = read_audio(path)
    with av.open(file := BytesIO(), "w", "webm", options={"live": "1"}) as container:
        stream = container.add_stream("libopus", 48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def test_the_login_example_takes_an_upload_once(store, said, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"STORE": str(store), "SECRET_KEY": "test"})
    browser = run_path(str(EXAMPLE / "app.py"))["app"].test_client()

    def log_in(name, utterance, prompted=True):
        path, text = said(utterance)
        monkeypatch.setattr(Verifier, "prompt", lambda *_: text)
        if prompted:
            assert browser.post("/prompt", data={"name": name}).json == {"say": text}
        upload = {"name": name, "audio": (BytesIO(as_a_browser_records(path)), "blob")}
        status = browser.post("/login", data=upload).status_code
        with browser.session_transaction() as session:
            return status, session.get("user")

    assert log_in("alice", "s00-07") == (200, "alice")
    assert log_in("alice", "s00-07", prompted=False) == (401, None)
    assert log_in("alice", "s02-07") == log_in("nobody", "s00-07") == (401, None)
    assert browser.post("/prompt", data={"name": "../model"}).status_code == 400


def test_the_login_example_runs_under_gunicorn(store):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers 2 --bind fd://{listener.fileno()} app:app"
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options.split()],
            cwd=EXAMPLE,
            env=os.environ | {"STORE": str(store), "SECRET_KEY": "test"},
            pass_fds=[listener.fileno()],
        )
        address = "http://{}:{}".format(*listener.getsockname())
    try:
        assert b"MediaRecorder" in urlopen(address, timeout=60).read()
        assert b"say" in urlopen(f"{address}/prompt", b"name=alice", timeout=60).read()
    finally:
        server.terminate()
        server.wait()
    assert (store / "prompts/alice.json").exists()
