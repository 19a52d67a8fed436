import logging
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

import linkwell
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
    caplog.set_level(logging.INFO)


@pytest.fixture(scope="session")
def cities(tmp_path_factory):
    return write_facts(tmp_path_factory.mktemp("data") / "cities.tsv", geography())


@pytest.fixture(scope="session")
def trained_run(cities, tmp_path_factory):
    run = tmp_path_factory.mktemp("trained") / "run"
    linkwell.train(cities, run, epochs=40, config=SMALL_MODEL, device="cpu")
    return run


@pytest.fixture(scope="session")
def trained_bundle(trained_run):
    return linkwell.export(trained_run, trained_run.parent / "bundle").bundle


@pytest.fixture(scope="session")
def reranked(tmp_path_factory):
    """A folder with the data, run and bundle of a weak model that paths can help."""
    folder = tmp_path_factory.mktemp("reranked")
    linkwell.train(workplaces(folder / "data"), folder / "run", config=WEAK_MODEL, device="cpu")
    linkwell.export(folder / "run", folder / "bundle")
    return folder


@pytest.fixture(scope="session")
def labelled(reranked, tmp_path_factory):
    """That model's bundle, with types and labels. One label is markup, and two are the same."""
    folder = tmp_path_factory.mktemp("labelled")
    rows = [(f"person{n}", f"Person no. {n}", "person") for n in range(899)]
    rows += [(f"firm{n}", f"<b>Firm {n}</b>", "firm") for n in range(200)]
    rows += [(f"city{n}", f"Städtchen {n}" if n > 1 else "Paris", "city") for n in range(150)]
    rows += [(f"city{n}", "", "capital") for n in range(0, 150, 10)]
    rows += [("lives_in", "lives in", "")]
    labels = write_facts(folder / "labels.tsv", [("id", "label", "type"), *rows])
    return linkwell.export(reranked / "run", folder / "bundle", labels=labels).bundle


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    quiet = ["--disable-background-networking", "--disable-quic", "--no-proxy-server"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world") / "bundle")
