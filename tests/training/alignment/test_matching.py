import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from linkwell_training.alignment.confidence import Confidence
from linkwell_training.alignment.matching import Matching, match_by_cosine
from linkwell_training.alignment.neighbourhoods import unit_rows


def noisy_copies(count, partnered, noise):
    """Vectors of two sides, whose first `partnered` rows are partners in order."""
    rng = np.random.default_rng(0)
    left, other, jitter = rng.standard_normal((3, count, 16), np.float32)
    right = np.where(np.arange(count)[:, None] < partnered, left + noise * jitter, other)
    return unit_rows(left), unit_rows(right)


def match(vectors):
    return match_by_cosine(vectors, [np.arange(len(side)) for side in vectors], lambda _: None)


def test_ranks_before_balancing_are_those_of_a_full_sort():
    left, right = noisy_copies(300, 300, 2.0)
    cosines = left @ right.T
    expected = (cosines >= cosines.diagonal()[:, None]).sum(axis=1)
    pairs = np.arange(300)[:, None].repeat(2, axis=1)
    ranks = match((left, right)).ranks(pairs, balanced=False)
    assert ranks.tolist() == np.where(expected <= 40, expected, np.inf).tolist()
    assert np.isinf(ranks).any()


def test_balancing_comes_near_the_best_one_to_one_assignment():
    left, right = noisy_copies(300, 300, 0.9)
    matching, cosines = match((left, right)), left @ right.T
    best = linear_sum_assignment(cosines, maximize=True)[1]
    assert (matching.best() == best).mean() > 0.85 > (cosines.argmax(axis=1) == best).mean()
    assert np.bincount(matching.candidates.ravel(), matching.chances.ravel()).max() < 1.05


def test_the_loser_of_a_contest_for_a_partner_stays_unmatched():
    scores = np.float32([[10, -20], [5, -20], [-20, 5], [-20, -20]])
    matching = Matching.balanced(np.arange(4), np.array([[0, 1]] * 4), scores)
    assert matching.chances.max(axis=1) == pytest.approx([1, 0, 1, 0], abs=0.1)


@pytest.mark.parametrize("partnered", [3000, 2000, 1200])
def test_confidence_is_the_chance_of_being_right_though_only_partnered_entities_are_seeds(
    partnered,
):
    matching = match(noisy_copies(3000, partnered, 0.6))
    hidden = np.arange(600)[:, None].repeat(2, axis=1)
    scores = Confidence.fit(matching, hidden).of(matching)
    is_right = (matching.best() == np.arange(3000)) & (np.arange(3000) < partnered)
    for part in np.array_split(scores.argsort(), 4):
        assert scores[part].mean() == pytest.approx(is_right[part].mean(), abs=0.1)
