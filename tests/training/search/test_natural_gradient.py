import numpy as np
import pytest

from linkwell_training.models.cell import MACRO_SIZES, MICRO_SIZES
from linkwell_training.search.natural_gradient import Distribution, uniform


@pytest.mark.parametrize("sizes", [MACRO_SIZES, MICRO_SIZES])
@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_known_best_choices(sizes, noise, seed):
    rng, distribution = np.random.default_rng(seed), Distribution(uniform(sizes))
    best = rng.integers(sizes)
    for _ in range(600):
        samples = [distribution.sample(rng) for _ in range(2)]
        distribution.update(samples, [(best == s).sum() + noise * rng.normal() for s in samples])
    assert distribution.most_likely(rng) == best.tolist()
    for row in distribution.probabilities:
        assert sum(row) == pytest.approx(1)
        assert min(row) >= 1 / (len(sizes) * (len(row) - 1)) - 1e-12


def test_the_first_step_is_the_gradient_at_length_1_in_the_fisher_metric():
    start = ((0.3, 0.3, 0.4), *[(0.5, 0.5)] * 30)
    distribution = Distribution(start)
    distribution.update([[0] * 31, [2] + [1] * 30], [1, 0])
    theta, moved = np.concatenate(start), np.concatenate(distribution.probabilities)
    step = moved - theta
    assert (step**2 / theta).sum() == pytest.approx(1)
    assert step / step[0] == pytest.approx([1, 0, -1] + [1, -1] * 30)


@pytest.mark.parametrize("scores", [(0.5, 0.5), (float("nan"), 0.5)])
def test_a_tie_or_a_nan_teaches_nothing(scores):
    distribution = Distribution(uniform((3, 2)))
    distribution.update([(0, 0), (1, 1)], scores)
    assert distribution.probabilities == uniform((3, 2))


def test_samples_follow_the_probabilities():
    distribution, rng = Distribution(((0.1, 0.6, 0.3),)), np.random.default_rng(0)
    counts = np.bincount([distribution.sample(rng)[0] for _ in range(5000)])
    assert counts / 5000 == pytest.approx([0.1, 0.6, 0.3], abs=0.02)
