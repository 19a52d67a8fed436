import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from linkwell_training.data.batches import Batch
from linkwell_training.models.complex import ComplEx, ComplexSettings
from linkwell_training.runs.settings import Settings
from trainings import learnt

HEADS, RELATIONS, TAILS = torch.tensor([[0, 3, 3], [1, 0, 3], [2, 6, 4]])


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = ComplEx(7, 4, Settings(complex=ComplexSettings(width=6, n3=0.3, relation_loss=2.0)))
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_()
    return model


def complex_scores(model):
    """[E, R, E] by NumPy's complex numbers, and the two tables."""
    e, r = (t[:, :3].numpy() + 1j * t[:, 3:].numpy() for t in (model.entities, model.relations))
    return np.einsum("hd,rd,td->hrt", e, r, e.conj()).real, e, r


def test_scores_are_the_real_part_of_the_hermitian_product(model):
    expected = complex_scores(model)[0][HEADS, RELATIONS]
    np.testing.assert_allclose(model(HEADS, RELATIONS), expected, atol=1e-5)


def test_the_penalty_is_n3_plus_the_loss_of_predicting_the_relation(model):
    scores, e, r = complex_scores(model)
    n3 = sum((abs(rows) ** 3).sum(1) for rows in (e[HEADS], r[RELATIONS], e[TAILS]))
    missed = -log_softmax(scores, axis=1)[HEADS, RELATIONS, TAILS]
    batch = Batch(HEADS, RELATIONS, torch.ones(3), torch.arange(3), TAILS)
    assert model.penalty(batch).item() == pytest.approx((0.3 * n3 + 2 * missed).mean(), rel=1e-5)


@pytest.mark.parametrize("negatives", [0, 30])
def test_it_learns_the_graph(cities, negatives):
    config = {"model": "complex", "negatives": negatives, "complex": {"width": 32}}
    assert learnt(cities, config, 20)[1] > 0.5  # chance is 0.04
