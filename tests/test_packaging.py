"""What the installs, the images and the manifests promise, and how the suite itself is run."""

import os
import runpy
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(
    os.geteuid() == 0 and "MAKELEVEL" not in os.environ, reason="root ignores modes outside make"
)
def test_file_modes_bind_the_suite(tmp_path):
    file = tmp_path / "file"
    file.touch(0o000)
    for mode in ("r", "w"):
        with pytest.raises(PermissionError):
            file.open(mode)


def test_grpcio_is_allowed_only_in_the_minor_version_that_is_tested():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [allowed] = (
        r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "grpcio"
    )
    tested = Version(version("grpcio"))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}.0" not in allowed


@pytest.mark.parametrize("target", ["gpu", "train"])
def test_an_image_looks_for_the_driver_where_gke_mounts_it(target):
    instructions = runpy.run_path(ROOT / ".ci/check_image.py")["stages"]()[target]
    pairs = (pair for keyword, text in instructions if keyword == "ENV" for pair in text.split())
    settings = dict(pair.split("=", 1) for pair in pairs)
    assert "/usr/local/nvidia/lib64" in settings["LD_LIBRARY_PATH"].split(":")
    assert "/usr/local/nvidia/bin" in settings["PATH"].split(":")


@pytest.mark.parametrize("target", ["cpu", "gpu", "train"])
def test_an_image_compiles_as_it_is_built_for_no_one_processor(target):
    instructions = runpy.run_path(ROOT / ".ci/check_image.py")["stages"]()[target]
    lines = [" ".join(instruction) for instruction in instructions]
    [compiling] = (at for at, line in enumerate(lines) if "linkwell doctor" in line)
    assert "ARG NUMBA_CPU_NAME=x86-64-v3" in lines[:compiling]
    assert 'ENV NUMBA_CPU_NAME=${NUMBA_CPU_NAME} NUMBA_CPU_FEATURES=""' in lines[:compiling]
    assert not any(line.startswith("USER") for line in lines[:compiling])


def test_the_documented_containers_that_train_or_serve_are_given_the_gpus():
    lines = (ROOT / "docs/guides/deployment.md").read_text().splitlines()
    runs = [line for line in lines if line.startswith("docker run") and " export " not in line]
    assert ["--gpus all" in run for run in runs] == [True, True]


def test_services_set_no_variables_in_the_pod():
    deployment = yaml.safe_load((ROOT / "deploy/kubernetes/deployment.yaml").read_text())
    assert deployment["spec"]["template"]["spec"]["enableServiceLinks"] is False
