"""Two processes train what one does, and whatever befalls one, the other does not wait for it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import linkwell
from linkwell_training.runs.storage import FINAL, Run
from support import SMALL_MODEL

OWN = "SetupError: training ran out of memory"
LOST = "UnavailableError: lost another process"
OVER = "UnavailableError: an earlier training lost a process"
UNEQUAL = "SetupError: process 1 has no GPU"
# How two trainings in a row end, in the first process and in the second.
OUTCOMES = {
    "first fails in a step": [[OWN, OVER], [LOST, OVER]],
    "second fails in a step": [[LOST, OVER], [OWN, OVER]],
    "second fails between steps": [[LOST, OVER], [OWN, OVER]],
    "second stalls in a step": [[LOST, OVER], ["", OVER]],
    "second has no GPU": [[UNEQUAL, UNEQUAL], [UNEQUAL, UNEQUAL]],
    "first fails after a long read": [
        ["MemoryError", "complete"],
        ["UnavailableError: the first process of this training stopped", "complete"],
    ],
}
SPARSE = {"sparse_updates": True, "negatives": 16, "batch_size": 32}
# Nothing here is drawn at random for each process.
EVEN = {"model": "complex", "rerank": False, "complex": {"width": 16, "n3": 0, "relation_loss": 0}}
EVEN["mixed_precision"] = False  # which would round the two halves of a batch apart
UNDER_TORCHRUN = """
import atexit, gc, json, os, pathlib, sys, linkwell
gc.disable()  # PyTorch loads sooner without it
# A thread of Gloo's that outlives the interpreter aborts the process now and then.
threads = pathlib.Path("/proc/self/task")
@atexit.register
def check():
    if any("pt_gloo" in name.read_text() for name in threads.glob("*/comm")):
        os._exit(3)
data, out, configs = sys.argv[1:]
for name, config in json.loads(configs).items():
    assert linkwell.train(data, f"{out}/{name}", config=config, device="cpu").status == "complete"
"""


def test_after_a_fault_both_processes_end_with_the_reason(cities, tmp_path):
    command = [sys.executable, Path(__file__).with_name("failing_ranks.py"), cities, tmp_path]
    seen = json.loads(subprocess.check_output([*command, *OUTCOMES]))
    for fault, ranks in OUTCOMES.items():
        for outcomes, starts in zip(seen[fault], ranks, strict=True):
            assert [o[: len(s)] for o, s in zip(outcomes, starts, strict=True)] == starts, fault


@pytest.mark.usefixtures("embeddings_only")
def test_two_processes_under_torchrun_train_what_one_does(cities, tmp_path):
    configs = {
        "dense": EVEN | {"epochs": 2, "batch_size": 33},
        "sparse": EVEN | SPARSE | {"epochs": 1},
        "acre": SMALL_MODEL | {"epochs": 12, "batch_size": 128, "rerank": False, "patience": 2},
    }
    (tmp_path / "script.py").write_text(UNDER_TORCHRUN)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [
        *launcher,
        *local,
        tmp_path / "script.py",
        cities,
        tmp_path / "two",
        json.dumps(configs),
    ]
    with subprocess.Popen(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}) as launched:
        try:
            assert launched.wait(120) == 0
        finally:
            launched.terminate()  # which it passes on
    for name in ("dense", "sparse"):
        linkwell.train(cities, tmp_path / name, config=configs[name], device="cpu")
        weights = (Run.open(f / name).load_tensors(FINAL)[0] for f in (tmp_path, tmp_path / "two"))
        torch.testing.assert_close(*weights, rtol=0, atol=1e-4)
    assert Run.open(tmp_path / "two/acre").result().main_evaluation.as_served.mrr > 0.3
