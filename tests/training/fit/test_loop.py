"""What large graphs and GPUs train with: sparse updates, mixed precision, several processes."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import linkwell
from linkwell_training.data.dataset import load_dataset
from linkwell_training.fit import losses
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.families import build_examples, new_model
from linkwell_training.data.shape import Shape
from linkwell_training.runs.settings import settings_for
from linkwell_training.runs.storage import FINAL, Run
from support import SMALL_MODEL

SPARSE = {"sparse_updates": True, "negatives": 16, "batch_size": 32}
# Nothing here is drawn at random for each process.
EVEN = {"model": "complex", "rerank": False, "complex": {"width": 16, "n3": 0, "relation_loss": 0}}
UNDER_TORCHRUN = """
import atexit, json, os, pathlib, sys, linkwell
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


def stage_of(cities, config, epochs=1):
    dataset = load_dataset(cities, 0)
    settings = settings_for(Shape.of(dataset), config)
    examples = build_examples(dataset, settings, ("train",))
    model = new_model(settings, dataset.vocabulary, examples)
    return TrainingLoop.lasting(model, examples, settings, epochs, 600), settings


@pytest.mark.parametrize("model", ["acre-parallel", "complex"])
def test_a_sparse_step_is_adagrad_by_row_and_leaves_other_rows_alone(cities, model):
    config = SMALL_MODEL | SPARSE | {"model": model, "batch_size": 8, "weight_decay": 0.0}
    loop, settings = stage_of(cities, config)
    table, sums = loop.model.entities, 0
    for _ in range(3):
        before = table.detach().clone()
        loop.step_at(0.01)
        gradient = table.grad.to_dense()
        sums = sums + gradient.square().mean(1, keepdim=True)
        steps = 0.01 * settings.embedding_rate * gradient / (sums + 1e-20).sqrt()
        torch.testing.assert_close(table.detach(), before - steps)
        assert 0 < (table != before).any(1).sum() < len(table) / 2


def test_sparse_updates_keep_a_cells_rows_within_norm_1(cities):
    loop, _ = stage_of(cities, SPARSE | {"model": "interstellar", "learning_rate": 0.1})
    loop.run()
    assert loop.model.entities.view(-1, 256).norm(dim=1).max().item() == pytest.approx(1)


def test_a_run_with_sparse_updates_learns_and_resumes_exactly(cities, tmp_path):
    config = SPARSE | {"model": "complex", "epochs": 12, "learning_rate": 0.03, "rerank": False}
    whole = linkwell.train(cities, tmp_path / "whole", config=config)
    assert whole.main_evaluation.as_served.mrr > 0.3  # chance is 0.04

    def stop(progress):
        if progress.task == "training" and progress.fraction > 0.5:
            os.kill(os.getpid(), 15)

    with pytest.raises(KeyboardInterrupt):
        linkwell.train(cities, tmp_path / "parts", config=config, on_progress=stop)
    linkwell.train(cities, tmp_path / "parts", resume=True)
    weights = (Run.open(tmp_path / name).load_tensors(FINAL)[0] for name in ("whole", "parts"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_huge_graph_gets_sparse_updates_and_a_model_that_can_finish_an_epoch():
    huge, usual = (Shape(size, 10 * size, 9 * size, 3000) for size in (80_000, 79_000))
    chosen = settings_for(usual), settings_for(huge), settings_for(huge, {"model": "acre-serial"})
    assert [(s.model, s.sparse_updates) for s in chosen] == [
        ("acre-parallel", False),
        ("complex", True),
        ("acre-serial", True),
    ]


@pytest.mark.parametrize("model", ["acre-parallel", "acre-serial", "complex", "interstellar"])
def test_mixed_precision_stays_near_float32(cities, model, monkeypatch):
    taken = []
    for mixes in (False, True):
        monkeypatch.setattr(losses, "mixes", lambda _, mixes=mixes: mixes)
        loop, _ = stage_of(cities, SMALL_MODEL | SPARSE | {"model": model})
        assert all(loop.step_at(0.001) for _ in range(3))
        taken.append(loop.take_mean_loss())
    assert taken[1] == pytest.approx(taken[0], rel=0.02)
    assert taken[1] != taken[0]


def test_two_processes_under_torchrun_train_what_one_does(cities, tmp_path):
    configs = {
        "dense": EVEN | {"epochs": 3, "batch_size": 33},
        "sparse": EVEN | SPARSE | {"epochs": 2},
        "acre": SMALL_MODEL | {"epochs": 25, "rerank": False, "patience": 2},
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
        weights = (
            Run.open(f / name).load_tensors(FINAL)[0] for f in (tmp_path, tmp_path / "two")
        )
        torch.testing.assert_close(*weights, rtol=0, atol=1e-4)
    assert Run.open(tmp_path / "two/acre").result().main_evaluation.as_served.mrr > 0.3


def test_whoever_may_read_a_run_may_read_its_weights(trained_run):
    assert len({file.stat().st_mode for file in trained_run.glob("[!.]*")}) == 1
