"""Public data sets, from a server on loopback."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from linkwell_core.errors import SetupError
from linkwell_core.io.opening import downloads
from linkwell_core.io.sources import read_source

SPLITS = {"train": [("a", "r", "b")], "valid": [("b", "r", "a")], "test": [("a", "r", "a")]}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Holds the data set `toy` as a tar, a zip and loose files."""
    served = tmp_path / "served"
    (served / "toy").mkdir(parents=True)
    for split, [fact] in SPLITS.items():
        (served / "toy" / f"toy-v1-{split}.txt").write_text("\t".join(fact))
    for kind in ("gztar", "zip"):
        shutil.make_archive(served / "toy", kind, served, "toy")

    def entry(pattern):
        files = served.glob(pattern)
        return {
            str(f.relative_to(served)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files
        }

    sets = {"tarred": entry("*.gz"), "zipped": entry("*.zip"), "loose": entry("toy/*")}
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(downloads, "DATA_SETS", sets)
        monkeypatch.setenv("LINKWELL_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LINKWELL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield served
        server.shutdown()


@pytest.mark.parametrize("name", ["tarred", "Zipped", "loose"])
def test_a_data_set_is_downloaded_once(mirror, name):
    assert read_source(Path(name)).splits == SPLITS
    shutil.rmtree(mirror)
    assert read_source(Path(name)).splits == SPLITS


def test_a_changed_or_missing_file_is_refused_and_nothing_is_kept(mirror, tmp_path):
    (mirror / "toy/toy-v1-test.txt").write_text("x\ty\tz")
    (mirror / "toy.zip").unlink()
    with pytest.raises(SetupError, match="is not the published file"):
        read_source(Path("loose"))
    with pytest.raises(SetupError, match=r"cannot download .*404"):
        read_source(Path("zipped"))
    assert not list((tmp_path / "cache").iterdir())


def test_a_file_of_the_same_name_comes_first(mirror):
    Path("loose").write_text("x\ty\tz")
    assert read_source(Path("loose")).splits == {"train": [("x", "y", "z")]}
