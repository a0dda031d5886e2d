import io
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Offers an archive of these files from a server on this machine, and returns its URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path))
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def offer(*names):
        with tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
            link = tarfile.TarInfo("top/link")
            link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
            tar.addfile(link)
            for name in names:
                member = tarfile.TarInfo(name)
                member.size = 2
                tar.addfile(member, io.BytesIO(b"hi"))
        return f"http://127.0.0.1:{server.server_port}/a.tgz"

    yield offer
    server.shutdown()
    server.server_close()


def test_unpacks_files_but_no_links_and_never_overwrites(spkver, serve, tmp_path):
    command = (
        "download",
        "FSDD",
        "--url",
        serve("top/recordings/1_a_0.wav"),
        "--to",
        tmp_path / "to",
    )
    status, out, _ = spkver(*command)
    assert status == 0
    assert "CC BY-SA" in out
    names = {path.name for path in (tmp_path / "to").rglob("*")}
    assert {"1_a_0.wav", "wav.scp"} <= names and "link" not in names
    assert "is not empty" in spkver(*command)[2]


@pytest.mark.parametrize("fault", ["escape", "missing", "cut"])
def test_a_bad_archive_leaves_nothing(spkver, serve, tmp_path, fault):
    url = serve("top/fine", "../../escaped" if fault == "escape" else "top/also")
    if fault == "cut":
        (tmp_path / "a.tgz").write_bytes((tmp_path / "a.tgz").read_bytes()[:90])
    status, _, error = spkver(
        "download", "an4", "--url", url + "x" * (fault == "missing"), "--to", tmp_path / "to"
    )
    assert (status, error.count("\n")) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tgz"]
