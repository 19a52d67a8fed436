"""What large graphs and GPUs train with: sparse updates and mixed precision."""

import os

import pytest
import torch

import linkwell
from linkwell_training.fit import losses
from linkwell_training.runs.storage import FINAL, Run
from support import SMALL_MODEL
from trainings import loop_on

SPARSE = {"sparse_updates": True, "negatives": 16, "batch_size": 32}


@pytest.mark.parametrize("model", ["acre-parallel", "complex"])
def test_a_sparse_step_is_adagrad_by_row_and_leaves_other_rows_alone(cities, model):
    config = SMALL_MODEL | SPARSE | {"model": model, "batch_size": 8, "weight_decay": 0.0}
    loop, settings = loop_on(cities, config)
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
    loop, _ = loop_on(cities, SPARSE | {"model": "interstellar", "learning_rate": 0.1})
    loop.run()
    assert loop.model.entities.view(-1, 256).norm(dim=1).max().item() == pytest.approx(1)


@pytest.mark.usefixtures("embeddings_only")
def test_a_run_with_sparse_updates_learns_and_resumes_exactly(cities, tmp_path):
    config = SPARSE | {"model": "complex", "epochs": 12, "learning_rate": 0.03}
    config |= {"batch_size": 128, "complex": {"width": 32}}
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


@pytest.mark.parametrize("model", ["acre-parallel", "acre-serial", "complex", "interstellar"])
def test_mixed_precision_stays_near_float32(cities, model, monkeypatch):
    taken = []
    for mixes in (False, True):
        monkeypatch.setattr(losses, "mixes", lambda _, mixes=mixes: mixes)
        loop, _ = loop_on(cities, SMALL_MODEL | SPARSE | {"model": model})
        assert all(loop.step_at(0.01) for _ in range(6))
        taken.append(loop.take_mean_loss())
    assert taken[1] == pytest.approx(taken[0], rel=0.02)
    assert taken[1] != taken[0]
