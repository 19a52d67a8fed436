import gc
import os
import subprocess
import sys

import pytest
from numba.core.dispatcher import Dispatcher

import linkwell
from linkwell_core.bundle import storage
from linkwell_core.ranking.compiled_code import compile_all
from linkwell_serving.backends.scan import compile_scan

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


def test_compiling_in_advance_leaves_nothing_to_compile_later(labelled, reranked, monkeypatch):
    compile_all()
    compile_scan()
    loops = [
        found
        for found in gc.get_objects()
        if issubclass(type(found), Dispatcher)
        and found.targetoptions.get("nogil")
        and found.py_func.__module__.startswith("linkwell")
    ]
    compiled = [len(loop.signatures) for loop in loops]
    assert min(compiled) == 1 and sum(compiled) == len(loops) + 1  # one takes rows of two types
    monkeypatch.setattr(storage, "MAPPED_FROM_BYTES", 0)
    for exact in (False, True):
        model = linkwell.load(labelled, exact=exact)
        model.predict_head("city3", "lives_in", 200, explain=True, include_known=True, seen=True)
        model.explain("person1", "lives_in", "city3")
        model.similar_entities("city3", types="city")
    linkwell.evaluate(reranked / "run")
    assert [len(loop.signatures) for loop in loops] == compiled
