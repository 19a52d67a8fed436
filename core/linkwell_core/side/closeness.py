"""Evidence from attributes: how close a fact's two ends are, beside those of other facts."""

from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.rules.evidence import ATTRIBUTE, Evidence
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import CATEGORY

_SAMPLED, _MIN_CASES = 2000, 20  # of a relation's facts
_LEAST_AREA = 0.6  # the chance that a fact's ends are closer than those of a shuffled one
_FARTHEST = 0.9  # a pair that is less close than this share of the facts is no reason
_UNUSUAL_BELOW, _LEAST_LIFT = 0.02, 2


class _Record(NamedTuple):
    """Of a column in which a relation's ends are close."""

    area: float
    column: int
    gaps: Floats  # of its facts, rising
    shuffled: Floats
    is_sample: bool


def closeness(
    attributes: Attributes, knowledge: Knowledge, head: int, relation: int, tail: int
) -> Evidence | None:
    """By the attribute that matters most to the relation, of those in which the two are close."""
    rows, vocabulary = attributes.rows.at(np.array([head, tail])), knowledge.vocabulary
    for record in _records(attributes, knowledge, relation):
        column, own = attributes.columns[record.column], rows[:, attributes.span(record.column)]
        [gap] = _gaps(attributes, record.column, rows[:1], rows[1:])
        cases, is_category = len(record.gaps), column.kind == CATEGORY
        if not gap <= (0 if is_category else record.gaps[int(_FARTHEST * cases)]):
            continue
        support = int(record.gaps.searchsorted(gap, "right"))
        share, by_chance = support / cases, (record.shuffled <= gap).mean()
        facts, labelled = (
            tuple(
                Fact(name(end), column.title, column.shown(numbers))
                for end, numbers in zip((head, tail), own, strict=True)
            )
            for name in (vocabulary.entities.names.__getitem__, vocabulary.entities.shown)
        )
        some = "under 1%" if share < 0.005 else f"{share:.0%}"
        alike = "have both ends in one" if is_category else "are this close"
        comparison = column.compared(own[0], float(gap))
        comparison += f"; {some} of {vocabulary.relations.shown(relation)} facts {alike}"
        is_weak = bool(share < max(_UNUSUAL_BELOW, _LEAST_LIFT * by_chance))
        labelled *= labelled != facts
        return Evidence(
            facts, support, cases, record.is_sample, labelled, ATTRIBUTE, is_weak, comparison
        )
    return None


def _records(attributes: Attributes, knowledge: Knowledge, relation: int) -> list[_Record]:
    counted = attributes.counted.setdefault(knowledge.base, {})
    if (key := ("closeness", relation)) not in counted:
        heads, tails, is_sample = _some_facts(knowledge, relation)
        rows = [attributes.rows.learnt(ids) for ids in (heads, tails, np.roll(tails, 1))]
        records = []
        for column in range(len(attributes.columns)):
            both = (_gaps(attributes, column, rows[0], other) for other in rows[1:])
            gaps, shuffled = (np.sort(own[~np.isnan(own)]) for own in both)
            if min(len(gaps), len(shuffled)) >= _MIN_CASES:
                ranks = gaps.searchsorted(shuffled) + gaps.searchsorted(shuffled, "right")
                area = float(ranks.mean() / 2 / len(gaps))
                records.append(_Record(area, column, gaps, shuffled, is_sample))
        counted[key] = sorted((own for own in records if own.area >= _LEAST_AREA), reverse=True)
    found: list[_Record] = counted[key]
    return found


def _some_facts(knowledge: Knowledge, relation: int) -> tuple[Ids, Ids, bool]:
    """Heads and tails, in a random order, and whether there are more."""
    graph, size = knowledge.base.graph, 2 * knowledge.relation_count
    groups = np.flatnonzero(graph.keys % size == relation)
    runs, places = enumerate_runs(graph.firsts[groups + 1] - graph.firsts[groups])
    chosen = np.random.default_rng(0).choice(len(runs), min(_SAMPLED, len(runs)), replace=False)
    groups = groups[runs[chosen]]
    tails = graph.all_answers[graph.firsts[groups] + places[chosen]]
    return graph.keys[groups] // size, tails.astype(np.int64), len(runs) > _SAMPLED


def _gaps(attributes: Attributes, column: int, rows: Floats, others: Floats) -> Floats:
    gaps: Floats = np.linalg.norm((rows - others)[:, attributes.span(column)], axis=1)
    return gaps.clip(max=1) if attributes.columns[column].kind == CATEGORY else gaps
