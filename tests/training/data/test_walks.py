from collections import Counter

import numpy as np
import pytest

from linkwell_training.data.walks import Bias, Walker, Walks

RNG = np.random.default_rng(0)
FACTS = np.unique(RNG.integers((8, 2, 8), size=(16, 3)), axis=0)
LINKS = [tuple(fact) for fact in FACTS.tolist()] + [(t, r + 2, h) for h, r, t in FACTS.tolist()]
SEEDS = np.arange(8) % 3 == 0


@pytest.mark.parametrize("bias", [Bias(0.7), Bias(0.1), Bias(0.9, 0.9, SEEDS)])
def test_each_step_follows_the_biased_distribution(bias):
    walker, rng, count = Walker(FACTS, 8, 2, bias), np.random.default_rng(1), 8000
    for first, (previous, _, current) in enumerate(walker.links.tolist()):
        near = {previous} | {t for h, _, t in LINKS if h == previous}
        weights = {}
        for link in (link for link in LINKS if link[0] == current):
            is_seed = bias.seeds is not None and bias.seeds[link[2]]
            weights[link] = (1 - bias.depth if link[2] in near else bias.depth) * (
                bias.crossing if is_seed else 1 - bias.crossing
            )
        taken = Counter(map(tuple, walker.walk(np.full(count, first), 2, rng)[:, 1].tolist()))
        expected = {link: weight / sum(weights.values()) for link, weight in weights.items()}
        assert {link: n / count for link, n in taken.items()} == pytest.approx(expected, abs=0.025)


def test_an_epoch_starts_twice_from_every_link_and_walks_only_along_links():
    walks, rng = Walks(Walker(FACTS, 8, 2, Bias(0.7)), 4, 24), np.random.default_rng(0)
    starts = []
    for positions in walks.epoch(rng):
        batch = walks.batch(positions, rng)
        steps = np.stack([batch.entities, batch.relations, batch.answers.view(-1, 4)], axis=2)
        assert set(map(tuple, steps.reshape(-1, 3).tolist())) <= set(LINKS)
        assert (steps[:, 1:, 0] == steps[:, :-1, 2]).all()
        starts += map(tuple, steps[:, 0].tolist())
    assert sorted(starts) == sorted(2 * LINKS)
