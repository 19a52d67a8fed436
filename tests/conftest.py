import logging
import os
import shutil

import filelock
import pytest
from hypothesis import HealthCheck, settings

import linkwell
from benchmarks import postgres
from linkwell.demo.geography import geography
from support import SMALL_MODEL, WEAK_MODEL, World, workplaces, write_facts

settings.register_profile(
    "linkwell",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("linkwell")

for name in [name for name in os.environ if name.startswith("LINKWELL_")]:
    del os.environ[name]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def _capture_notes(caplog):
    for package in ("", "_core", "_export", "_serving", "_training"):
        caplog.set_level(logging.INFO, f"linkwell{package}")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, build)` gives a folder that `build` fills once, for all of xdist's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def built(name, build):
        folder, done = root / name, root / f"{name}.done"
        with filelock.FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                done.touch()
        return folder

    return built


@pytest.fixture(scope="session")
def cities(shared):
    folder = shared("cities", lambda folder: write_facts(folder / "cities.tsv", geography()))
    return folder / "cities.tsv"


@pytest.fixture(scope="session")
def trained_run(cities, shared):
    def train(folder):
        linkwell.train(cities, folder / "run", epochs=40, config=SMALL_MODEL, device="cpu")

    return shared("trained", train) / "run"


@pytest.fixture(scope="session")
def trained_bundle(trained_run, shared):
    return shared("exported", lambda f: linkwell.export(trained_run, f / "bundle")) / "bundle"


@pytest.fixture(scope="session")
def reranked(shared):
    """A folder with the data, run and bundle of a weak model that paths can help."""

    def build(folder):
        linkwell.train(workplaces(folder / "data"), folder / "run", config=WEAK_MODEL, device="cpu")
        linkwell.export(folder / "run", folder / "bundle")

    return shared("reranked", build)


@pytest.fixture(scope="session")
def labelled(reranked, shared):
    """That model's bundle, with types and labels. One label is markup, and two are the same."""

    def build(folder):
        rows = [(f"person{n}", f"Person no. {n}", "person") for n in range(899)]
        rows += [(f"firm{n}", f"<b>Firm {n}</b>", "firm") for n in range(200)]
        rows += [(f"city{n}", f"Städtchen {n}" if n > 1 else "Paris", "city") for n in range(150)]
        rows += [(f"city{n}", "", "capital") for n in range(0, 150, 10)]
        rows += [("lives_in", "lives in", "")]
        labels = write_facts(folder / "labels.tsv", [("id", "label", "type"), *rows])
        linkwell.export(reranked / "run", folder / "bundle", labels=labels)

    return shared("labelled", build) / "bundle"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    quiet = ["--disable-background-networking", "--disable-quic", "--no-proxy-server"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="module")
def database():
    if not postgres.PROGRAMS:
        pytest.skip("needs PostgreSQL")
    with postgres.postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def journal(request, tmp_path):
    """The address of one that has yet to be made."""
    if request.param == "sqlite":
        return str(tmp_path / "journal.db")
    return request.getfixturevalue("database").new_database()


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world") / "bundle")
