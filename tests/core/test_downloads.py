import hashlib
import io
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import sceneviews
from sceneviews import Dcase, SceneviewsError
from sceneviews.core import download
from sceneviews.data import archives
from sceneviews.data.dcase import FOLDERS
from sceneviews.embedders import openl3

FOLDER = FOLDERS[2018][0]


@pytest.fixture
def server(monkeypatch):
    """Serves `files` by name on loopback.

    It first answers with each status in `refusals`, and drops the connection half way through the first `drops`
    answers. It honours a Range header if `ranges` is set.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(name := self.path.rpartition("/")[2])
            server.headers.append(self.headers)
            if name not in server.files:
                return self.send_error(404)
            content, status = server.files[name], 200
            if server.refusals:
                content, status = b"", server.refusals.pop(0)
            elif server.ranges and "Range" in self.headers:
                content = content[int(self.headers["Range"].removeprefix("bytes=").removesuffix("-")) :]
                status = 206 if content else 416
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "7")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content[: len(content) // 2] if len(server.asked) <= server.drops else content)

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(files={}, asked=[], headers=[], refusals=[], drops=0, ranges=False, waits=[])
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("urllib3.util.retry.time.sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def offer(server, monkeypatch, **parts):
    listed = {}
    for part, members in parts.items():
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
        server.files[f"{FOLDER}.{part}.zip"] = content.getvalue()
        listed[part] = [0, hashlib.md5(content.getvalue()).hexdigest()]
    monkeypatch.setattr(archives, "ZENODO", server.url)
    monkeypatch.setitem(archives.CATALOGUE["dcase"], FOLDER, {"record": 1, "archives": listed})


def test_a_rerun_fetches_only_what_is_missing(server, monkeypatch):
    lists = {
        f"{FOLDER}/evaluation_setup/fold1_{side}.txt": f"audio/bus-oslo-{n}-0-a.wav\tbus"
        for n, side in enumerate(["train", "evaluate"])
    }
    offer(server, monkeypatch, meta=lists, audio={f"{FOLDER}/audio/bus-oslo-0-0-a.wav": "sound"})
    sound = Dcase(download=True).read().clips[0].path
    Dcase(download=True).read()
    sound.unlink()
    Dcase(download=True).read()
    assert [name.split(".")[1] for name in server.asked] == ["meta", "audio", "audio"] and sound.read_text() == "sound"


def test_a_wrong_checksum_leaves_nothing(server, monkeypatch):
    offer(server, monkeypatch, meta={"a": "a"})
    server.files[f"{FOLDER}.meta.zip"] += b"changed"
    with pytest.raises(SceneviewsError, match="checksum"):
        Dcase(download=True).read()
    assert [path for path in Path("data").rglob("*") if path.is_file() and path.suffix != ".lock"] == []


CONTENT = bytes(range(256)) * 4096


def fetch(server):
    server.files["a"] = CONTENT
    return download.fetch(f"{server.url}/a", Path("a"), f"md5:{hashlib.md5(CONTENT).hexdigest()}").read_bytes()


def test_a_dropped_connection_is_retried_and_then_named(server):
    server.drops = 7
    with pytest.raises(SceneviewsError, match="run again"):
        fetch(server)
    assert not Path("a").exists()
    assert fetch(server) == CONTENT


def test_a_cut_download_goes_on_from_where_it_was_even_in_a_later_run(server, monkeypatch):
    server.drops, server.ranges = 2, True
    with monkeypatch.context() as patch:
        patch.setattr(download, "checksum", lambda *given: sys.exit("killed before the file was verified"))
        with pytest.raises(SystemExit):
            fetch(server)
    assert fetch(server) == CONTENT and not list(Path().glob("*.partial"))
    starts = [None, *(f"bytes={len(CONTENT) * quarters // 4}-" for quarters in (2, 3, 4))]
    assert [headers["Range"] for headers in server.headers] == starts


def test_a_busy_server_is_asked_again_when_it_says_and_by_name(server):
    server.refusals = [429, 500, 503]
    assert fetch(server) == CONTENT and server.waits[0] == 7
    assert [headers["User-Agent"] for headers in server.headers] == [f"sceneviews/{sceneviews.__version__}"] * 4


@pytest.mark.parametrize(("status", "requests"), [(502, 5), (403, 1)])
def test_a_lasting_refusal_is_named(server, status, requests):
    server.refusals = [status] * 9
    with pytest.raises(SceneviewsError, match=f"HTTP {status}"):
        fetch(server)
    assert len(server.asked) == requests


@pytest.mark.parametrize("name", ["../escaped", "inside/../../escaped", "..\\escaped"])
def test_an_archive_cannot_write_outside_its_folder(server, monkeypatch, name):
    offer(server, monkeypatch, meta={"first": "a", name: "a"})
    with pytest.raises(SceneviewsError, match="leads outside"):
        Dcase(download=True).read()
    assert not list(Path().rglob("*escaped")) and not Path("data/first").exists()


def test_openl3_weights_are_fetched_once_and_verified(server, monkeypatch):
    monkeypatch.setenv("SCENEVIEWS_CACHE", "cache")
    monkeypatch.setattr(openl3, "URL", server.url)
    with pytest.raises(SceneviewsError, match=r"HTTP 404.*features\.weights"):
        sceneviews.OpenL3().identity()
    server.files["openl3_audio_mel256_music-v0_4_0.h5.gz"] = b"hello\n"
    with pytest.raises(SceneviewsError, match="checksum"):
        sceneviews.OpenL3().identity()
    monkeypatch.setitem(openl3.BLOBS, "mel256_music", "ce013625030ba8dba906f756967f9e9ca394464a")  # As git hashes it.
    assert sceneviews.OpenL3().identity() == sceneviews.OpenL3().identity() and len(server.asked) == 3
