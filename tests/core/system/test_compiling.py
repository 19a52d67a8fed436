import json
import os
import subprocess
import sys

import pytest

CALLED = """
from linkwell_core.system.compiling import inlined

@inlined
def step(value):
    return value + {}
"""
CALLER = """
import logging
from called import step
from linkwell_core.system.compiling import compiled

@compiled
def twice(value):
    return step(step(value))

logging.basicConfig(level=logging.INFO)
print(twice(0))
"""
COUNTS_VERSIONS = """
import gc, json, sys
from numba.core.dispatcher import Dispatcher
import linkwell
from linkwell_core.bundle import storage
from linkwell_core.ranking.compiled_code import compile_all
from linkwell_serving.backends.scan import compile_scan

def print_versions():
    loops = [
        found
        for found in gc.get_objects()
        if issubclass(type(found), Dispatcher) and found.targetoptions.get("nogil")
    ]
    print(json.dumps({f"{o.__module__}.{o.__name__}": len(o.signatures) for o in loops}))

compile_all()
compile_scan()
print_versions()
storage.MAPPED_FROM_BYTES = 0
for exact in (False, True):
    model = linkwell.load(sys.argv[1], exact=exact)
    model.predict_head("city3", "lives_in", 200, explain=True, include_known=True, seen=True)
    model.explain("person1", "lives_in", "city3")
    model.similar_entities("city3", types="city")
linkwell.evaluate(sys.argv[2])
print_versions()
"""


@pytest.fixture
def start(tmp_path):
    """Runs a small install, and gives its result and whether it said that it compiles."""
    (install := tmp_path / "install").mkdir()
    (install / "called.py").write_text(CALLED.format(1))
    (install / "caller.py").write_text(CALLER)
    (tmp_path / "closed").mkdir(0o555)

    def run(home):
        env = os.environ | {"HOME": str(tmp_path / home), "XDG_CACHE_HOME": str(tmp_path / home)}
        command = [sys.executable, "-B", install / "caller.py"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        return int(done.stdout), "Compiling" in done.stderr

    return run


def test_code_is_compiled_again_when_a_file_that_it_calls_changes(start, tmp_path):
    assert start("closed") == (2, True)
    (tmp_path / "install" / "called.py").write_text(CALLED.format(5))
    assert start("closed") == (10, True)
    for folder in (tmp_path / "install" / "__pycache__", tmp_path / "install"):
        folder.chmod(0o555)
    assert start("closed") == (10, False)


def test_a_read_only_install_keeps_its_code_in_the_users_cache_or_does_without(start, tmp_path):
    (tmp_path / "install").chmod(0o555)
    assert [start(home) for home in ("closed", "home", "home")] == [
        (2, True),
        (2, True),
        (2, False),
    ]


def test_compiling_in_advance_leaves_nothing_to_compile_later(labelled, reranked):
    """In a process of its own, since other tests call the loops with arrays of their own types."""
    command = [sys.executable, "-c", COUNTS_VERSIONS, labelled, reranked / "run"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    before, after = map(json.loads, done.stdout.splitlines())
    assert after == before
    assert sorted(before.values()) == [1] * (len(before) - 1) + [2]  # one takes rows of two types
