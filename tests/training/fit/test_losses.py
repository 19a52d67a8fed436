import pytest
import torch
from torch.nn import functional

from linkwell_training.fit.losses import Candidates, bce_loss, softmax_loss

ROWS, ANSWERS = torch.tensor([0, 0, 1, 2, 2, 2]), torch.tensor([3, 7, 3, 0, 1, 39])
ENTITIES = 40


@pytest.fixture
def scores():
    torch.manual_seed(0)
    return torch.randn(3, ENTITIES, requires_grad=True)


def pytorch_loss(loss, scores):
    labels = torch.zeros(3, ENTITIES).index_put((ROWS, ANSWERS), torch.tensor(1.0))
    if loss is softmax_loss:
        target = labels / labels.sum(1, keepdim=True)
        return functional.cross_entropy(scores, target, label_smoothing=0.1, reduction="none")
    smooth = 0.9 * labels + 0.1 / ENTITIES
    return functional.binary_cross_entropy(scores.sigmoid(), smooth, reduction="none").sum(1)


def our_loss(loss, scores, negatives):
    candidates = Candidates.draw(ANSWERS, ENTITIES, negatives)
    chosen = scores if candidates.ids is None else scores[:, candidates.ids]
    return loss(chosen, ROWS, candidates, ENTITIES, 0.1)


@pytest.mark.parametrize("loss", [softmax_loss, bce_loss])
def test_the_full_loss_equals_pytorchs_in_values_and_gradients(loss, scores):
    ours, theirs = our_loss(loss, scores, 0), pytorch_loss(loss, scores)
    torch.testing.assert_close(ours, theirs)
    upstream = torch.tensor([1.0, 2.0, 0.5])
    torch.testing.assert_close(*(torch.autograd.grad(y, scores, upstream) for y in (ours, theirs)))


@pytest.mark.parametrize("loss", [softmax_loss, bce_loss])
def test_the_sampled_loss_estimates_the_full_one(loss, scores):
    ours = torch.stack([our_loss(loss, scores, 20) for _ in range(1000)]).mean(0)
    theirs = pytorch_loss(loss, scores)
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0)


def test_the_sampled_softmaxs_gradient_is_the_slope_of_its_value(scores):
    drawn = Candidates.draw(ANSWERS, ENTITIES, 10)
    chosen = scores[:, drawn.ids].detach().requires_grad_()

    def total(values):
        return softmax_loss(values, ROWS, drawn, ENTITIES, 0.1).sum()

    nudges = 0.02 * torch.eye(chosen.numel()).view(-1, *chosen.shape)
    slopes = torch.stack([total(chosen + n) - total(chosen - n) for n in nudges]) / 0.04
    (gradient,) = torch.autograd.grad(total(chosen), chosen)
    torch.testing.assert_close(gradient.flatten(), slopes, rtol=0, atol=1e-3)
