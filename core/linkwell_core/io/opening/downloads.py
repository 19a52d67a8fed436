"""Fetches a public data set by name, once, and checks it."""

import logging
import os
import re
import shutil
import tempfile
from pathlib import Path

from linkwell_core.errors import InputError, SetupError
from linkwell_core.system.files import new_folder

_CONVE = "TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
_COMPLEX = "ttrouill/complex/dc4eb93408d9a5288c986695b58488ac80b1cc17/datasets"
_CODEX = "tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s"
_HOST = "https://raw.githubusercontent.com"
# Each file's path on the host, which pins a commit, and its SHA-256.
DATA_SETS = {
    "kinship": {
        f"{_CONVE}/kinship.tar.gz": (
            "a3cb9ca67213eb38133aebc12901195e283d844ebd59f1a6cbf2d4fa12ced4e6"
        ),
    },
    "umls": {
        f"{_CONVE}/umls.tar.gz": (
            "26223aa91f0ec8db2324e0f489b9a4425e04d1d0df72ce5cfd62af4b91aee6fd"
        ),
    },
    "nations": {
        f"{_CONVE}/nations.tar.gz": (
            "feb3e3e027103089934ea7dfb67d2048d8a43e65d6757a86f2e037acb66f640b"
        ),
    },
    "wn18rr": {
        f"{_CONVE}/WN18RR.tar.gz": (
            "1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060"
        ),
    },
    "fb15k-237": {
        f"{_CONVE}/FB15k-237.tar.gz": (
            "311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8"
        ),
    },
    "wn18": {
        f"{_COMPLEX}/wn18.zip": (
            "28bcdbbdec0dcc9231dd1119c8e33dbd1aca7a78ede4936fb8f9492fd8ccae07"
        ),
    },
    "codex-s": {
        f"{_CODEX}/train.txt": ("64f93b7f314f3936a6f65739721429db3f6a7c8f5a1e1104ec3bb544f7434f59"),
        f"{_CODEX}/valid.txt": ("3831c0e57daef03c3a18cdd1a72e370b496f696c5218883d35c7d2ab8a6a772c"),
        f"{_CODEX}/test.txt": ("27127fcb34688c4778e88a39ef3c9b540807da846021e9d9685660ac1838aca1"),
    },
}
_SPLIT_FILE = re.compile(r"(?:[^.].*-)?(train|valid|test)\.txt")

log = logging.getLogger(__name__)


def located(path: Path) -> Path:
    """`path`, unless nothing is there and it is the name of a public data set."""
    name = str(path).lower()
    if name not in DATA_SETS or path.exists():
        return path
    import pooch

    folder = Path(os.environ.get("LINKWELL_CACHE") or pooch.os_cache("linkwell"), name)
    if folder.is_dir():
        return folder
    try:
        with tempfile.TemporaryDirectory() as fetched, new_folder(folder) as splits:
            for address, checksum in DATA_SETS[name].items():
                _fetch(address, checksum, Path(fetched))
            for file in Path(fetched).rglob("*.txt"):
                if match := _SPLIT_FILE.fullmatch(file.name):
                    shutil.copy(file, splits / f"{match[1]}.txt")
    except InputError:
        if not folder.is_dir():  # or else another process has fetched it meanwhile
            raise
    return folder


def _fetch(address: str, checksum: str, folder: Path) -> None:
    import pooch

    url = f"{os.environ.get('LINKWELL_MIRROR', _HOST).rstrip('/')}/{address}"
    log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        file = pooch.retrieve(url, f"sha256:{checksum}", Path(address).name, folder)
    except OSError as error:
        raise SetupError(f"cannot download {url}: {error}") from error
    except ValueError as error:
        raise SetupError(f"{url} is not the published file, and is not used: {error}") from error
    if not file.endswith(".txt"):
        shutil.unpack_archive(file, folder)
