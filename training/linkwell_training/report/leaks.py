"""Finds a relation whose held-out facts another relation gives away.

A table that was computed from a relation keeps a trace of each of its facts, held out or not. If a
gene is listed with every symptom of its diseases, hiding one of its diseases hides nothing. A fact
that nobody knows has left no such trace, so the figures then say little.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import quoted
from linkwell_core.evaluation.results import Evaluation
from linkwell_core.graph.links import Links
from linkwell_core.graph.vocabulary import fully_known
from linkwell_training.data.dataset import Dataset

_SUSPECT_MRR = 0.7
_MIN_FACTS, _SAMPLED, _MAX_CHECKED, _MAX_WARNINGS = 20, 100, 12, 3
_MAX_LINKS = 5000  # of an entity; a fact about a larger one is passed over
_NEARLY_ALL, _MOST = 0.75, 0.5  # each table lacks its own held-out facts


def leaks(dataset: Dataset, evaluation: Evaluation | None) -> list[str]:
    """Warnings, for the largest of the relations that are answered very well."""
    if evaluation is None:
        return []
    relations, held = dataset.vocabulary.relations, fully_known(dataset.measured(evaluation.split))
    suspects = [
        (relations.ids[name], row.served)
        for name, row in evaluation.details.by_relation.items()
        if row.served.mrr >= _SUSPECT_MRR and row.served.queries >= 2 * _MIN_FACTS
    ]
    suspects.sort(key=lambda own: -own[1].queries)
    tracer, warnings = _Tracer(dataset.knowledge.links), []
    for relation, metrics in suspects[:_MAX_CHECKED]:
        facts = np.random.default_rng(0).permutation(held[held[:, 1] == relation])[:_SAMPLED]
        if found := max(tracer.sources(facts), key=lambda own: own[1], default=None):
            other, own = quoted(relations.shown(found[0])), quoted(relations.shown(relation))
            warnings.append(
                f"The MRR of {metrics.mrr:.2f} for {own} may be too good, because {other} gives "
                f"its facts away: it holds a trace of {found[1]:.0%} of the held-out ones. If "
                f"{other} was computed from {own}, a fact that nobody knows has left no such "
                f"trace. Train without {other} to see how well those are found."
            )
    return warnings[:_MAX_WARNINGS]


class _Tracer:
    def __init__(self, links: Links) -> None:
        self._links, self._count = links, links.relation_count
        self._links_of = cache(self._read_links)

    def sources(self, facts: Ids) -> Iterator[tuple[int, float]]:
        """Other relations, with the share of one relation's `facts` that each gives away."""
        facts = facts[facts[:, 0] != facts[:, 2]]  # an entity shares everything with itself
        facts = facts[self._links.degrees(facts[:, ::2]).max(axis=1) <= _MAX_LINKS]
        if len(facts) < _MIN_FACTS:
            return
        relation, pairs = int(facts[0, 1]), facts[:, ::2].tolist()
        copies = Counter(own for head, tail in pairs for own in self._links_of(head).get(tail, ()))
        shares = [(own, count / len(pairs)) for own, count in copies.items() if own < self._count]
        yield from (own for own in shares if own[1] >= _NEARLY_ALL)
        yield from self._derived(pairs, relation + self._count)
        yield from self._derived([pair[::-1] for pair in pairs], relation)

    def _derived(self, pairs: list[list[int]], back: int) -> Iterator[tuple[int, float]]:
        """Where the second of a pair nearly always has, by one relation, what the first has by
        another; and often something that none of its known partners, along `back`, explains.
        """
        had, passed, traced = Counter[int](), Counter[tuple[int, int]](), Counter[tuple[int, int]]()
        for first, second in pairs:
            theirs, traces = self._links_of(second), set()
            partners = {other for other, kinds in theirs.items() if back in kinds}
            for shared, kinds in self._links_of(first).items():
                had.update(kinds)
                for pair in ((own, other) for own in kinds for other in theirs.get(shared, ())):
                    passed[pair] += 1
                    if pair not in traces and not self._has_any(partners, pair[0], shared):
                        traces.add(pair)
            traced.update(traces)
        for (own, other), count in traced.items():
            is_another = back % self._count not in (own % self._count, other % self._count)
            if (
                is_another
                and passed[own, other] >= _NEARLY_ALL * had[own]
                and count >= _MOST * len(pairs)
            ):
                yield other % self._count, count / len(pairs)

    def _has_any(self, entities: set[int], relation: int, answer: int) -> bool:
        links = np.array([(entity, relation, answer) for entity in entities], np.int64)
        return bool(self._links.contains(links.reshape(-1, 3)).any())

    def _read_links(self, entity: int) -> dict[int, list[int]]:
        """The relations that lead to each of its neighbours."""
        kinds = defaultdict(list)
        for _, relation, other in self._links.of_entities(np.array([entity])).tolist():
            kinds[other].append(relation)
        return kinds
