import numpy as np
import pytest

from linkwell.demo.geography import geography
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_training.data.batches import Queries
from linkwell_training.runs.settings import Settings
from support import facts_of


def queries_of(facts, **settings):
    vocabulary = Vocabulary.of(facts)
    graph = Graph(vocabulary.encode(facts), len(vocabulary.relations))
    return Queries(graph, len(vocabulary.entities), Settings(**settings))


@pytest.mark.parametrize("batch_size", [2, 3, 4, 100])
def test_five_examples_are_all_trained_on_and_never_alone(batch_size):
    facts = facts_of("a r b / a r c / d r e")
    examples = queries_of(facts, batch_size=batch_size, answer_weighting=0)
    rng = np.random.default_rng(0)
    batches = [examples.batch(part, rng) for part in examples.epoch(rng)]
    seen = [
        (int(batch.entities[row]), int(batch.relations[row]), int(answer))
        for batch in batches
        for row, answer in zip(batch.rows, batch.answers, strict=True)
    ]
    assert len(examples) == 5
    assert sorted(seen) == [(0, 0, 1), (0, 0, 2), (1, 1, 0), (2, 1, 0), (3, 0, 4), (4, 1, 3)]
    assert min(len(batch.entities) for batch in batches) >= 2


def test_with_sampling_a_hub_gives_a_few_of_its_answers_and_each_as_often():
    facts = [Fact("hub", "r", f"x{n:03}") for n in range(100)]
    examples, rng = queries_of(facts, negatives=10), np.random.default_rng(0)
    batch = examples.batch(np.zeros(1000, int), rng)
    assert {len(set(row)) for row in batch.answers.view(1000, -1).tolist()} == {32}
    assert np.bincount(batch.answers)[1:] == pytest.approx(np.full(100, 320), rel=0.2)


@pytest.mark.parametrize("steps", [1, 10])
def test_a_narrowed_epoch_keeps_every_fact_asked_for(steps):
    vocabulary, rng = Vocabulary.of(geography()), np.random.default_rng(0)
    facts = vocabulary.encode(geography())
    examples = queries_of(geography(), batch_size=16)
    examples.narrow_to(facts[::30], steps, rng)
    batch = examples.batch(np.concatenate(examples.epoch(rng)), rng)
    seen = np.stack(
        [batch.entities[batch.rows], batch.relations[batch.rows], batch.answers], 1
    ).tolist()
    assert all([h, r, t] in seen and [t, r + 5, h] in seen for h, r, t in facts[::30].tolist())
    assert examples.steps_per_epoch == max(3, steps)
