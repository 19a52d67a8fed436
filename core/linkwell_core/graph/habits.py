"""What entities usually have, which shows where one of them may lack an answer.

An entity's traits are its types, and the relations and reciprocals that it has an answer to. Nearly
all that have a birthplace have a gender, so one that has only the first probably lacks the second.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.links import Layer, Links, firsts, groups_of
from linkwell_core.graph.patching import folded
from linkwell_core.graph.searching import last_up_to
from linkwell_core.graph.sorting import run_starts
from linkwell_core.graph.vocabulary import Types
from linkwell_core.system.compiling import compiled, inlined

_SAMPLED_HOLDERS = 1024  # of a trait, about
_PAIRS_AT_ONCE = 2**18
_SIZES = np.unique(np.geomspace(1, 2**31, 64).astype(np.int64))  # where classes of counts begin


class Traits(NamedTuple):
    """Those of every entity. A relation's id is its trait, and the types follow the reciprocals."""

    first: Ids  # [E + 1]
    ids: SmallIds

    @classmethod
    def of(cls, links: Links, types: Types) -> Self:
        (owners, kinds), layer = types.pairs, folded(links).base
        first = layer.first_group.take(np.arange(links.entity_count + 1), mode="clip")
        if not len(owners):
            return cls(first, layer.group_relations)
        ids = np.insert(layer.group_relations, first[owners + 1], kinds + 2 * links.relation_count)
        return cls(first + firsts(owners, links.entity_count), ids)

    def owners(self, places: Ids) -> Ids:
        return self.first.searchsorted(places, "right") - 1


class Counted(NamedTuple):
    """Habits, as compiled code reads them."""

    typed: Ids  # entities, sorted
    types: Ids  # and a type of each
    keys: Ids  # of a trait and a relation, sorted
    shares: Floats
    growth: Floats  # [2R, classes of counts]


class Habits:
    """Counted once, and then applied to the links as they are."""

    def __init__(self, links: Links, types: Types) -> None:
        self._size = 2 * links.relation_count
        shares = self._count_shares(links.base, Traits.of(links, types))
        self.counted = Counted(*types.pairs, *shares, self._count_growth(links.base))

    def shares(self, links: Links, entities: Ids, relations: Ids) -> Floats:
        """[3, B]: of those that share a trait with the entity, the share that has the relation.

        It is the highest over the entity's other traits, the mean, and the lowest.
        """
        shares = np.zeros((3, len(entities)), np.float32)
        _look_up(links, self.counted, entities, relations, shares)
        return shares

    def growth(self, relations: Ids, counts: Ids) -> Floats:
        """For queries with `counts` answers, the facts whose loss would leave one more like them,
        for each that there is. If facts go missing at random, their missing answers follow this.
        """
        return self.counted.growth[relations, _SIZES.searchsorted(counts, "right")]

    def usual_holders(self, own: Traits, relation: int, least_share: float) -> Ids:
        """The entities that have `relation`, or a trait whose holders have it by `least_share`."""
        traits, relations = np.divmod(self.counted.keys, self._size)
        usual = traits[(relations == relation) & (self.counted.shares >= least_share)]
        places = np.flatnonzero(np.isin(own.ids, [relation, *usual], kind="table"))
        holders = own.owners(places)
        return holders[run_starts(holders)]

    def _count_shares(self, layer: Layer, traits: Traits) -> tuple[Ids, Floats]:
        """For each trait and relation that meet, from a sample of the trait's holders."""
        chances = (_SAMPLED_HOLDERS / np.bincount(traits.ids).clip(1)).astype(np.float32)
        draws = np.random.default_rng(0).random(len(traits.ids), np.float32)
        places = np.flatnonzero(draws < chances[traits.ids])
        sampled, owners = traits.ids[places].astype(np.int64), traits.owners(places)
        starts, ends = (layer.first_group.take(own, mode="clip") for own in (owners, owners + 1))
        sizes = ends - starts
        found = []
        for part in np.array_split(np.arange(len(places)), 1 + sizes.sum() // _PAIRS_AT_ONCE):
            runs, steps = enumerate_runs(sizes[part])
            relations = layer.group_relations[starts[part][runs] + steps]
            found.append(np.unique_counts(sampled[part][runs] * self._size + relations))
        met, counts = map(np.concatenate, zip(*found, strict=True))
        keys, same = np.unique_inverse(met)
        # One imagined holder lacks the relation, so that 2 of 2 is not taken for always.
        shares = np.bincount(same, counts) / (np.bincount(sampled)[keys // self._size] + 1)
        return keys, shares.astype(np.float32)

    def _count_growth(self, layer: Layer) -> Floats:
        counts, width = np.diff(layer.first_answer), len(_SIZES) + 1
        rows = layer.group_relations.astype(np.int64) * width
        classes = _SIZES.searchsorted(np.arange(counts.max(initial=0) + 1), "right")
        queries, facts = (
            np.bincount(rows + classes[counts - lost], weights, self._size * width).reshape(
                -1, width
            )
            for lost, weights in ((0, None), (1, counts))
        )
        queries[:, 0] = queries.sum(axis=1)  # those with no answer are not listed
        # One imagined query in each class grows with its relation's mean number of other answers.
        usual = facts[:, 1:].sum(axis=1, keepdims=True) / facts.sum(axis=1, keepdims=True).clip(1)
        growth = (facts + usual * np.append(1, _SIZES)) / (queries + 1)
        return np.asarray(growth, np.float32)


@compiled
def _look_up(links: Links, habits: Counted, entities: Ids, relations: Ids, out: Floats) -> None:
    for row in range(len(entities)):
        out[0, row], out[1, row], out[2, row] = shares_of(
            links, habits, entities[row], relations[row]
        )


@inlined
def shares_of(links: Links, habits: Counted, entity: int, relation: int) -> tuple[Any, Any, Any]:
    count, highest, total, lowest = 0, np.float32(0), np.float32(0), np.float32(1)
    (layer, first, end), size = groups_of(links, entity), 2 * links.relation_count
    first_type = np.searchsorted(habits.typed, entity)
    for at in range(first, end + np.searchsorted(habits.typed, entity + 1) - first_type):
        trait = (
            layer.group_relations[at] if at < end else size + habits.types[first_type + at - end]
        )
        if trait != relation:
            place = last_up_to(habits.keys, 0, len(habits.keys), trait * size + relation)
            share = habits.shares[place] * np.float32(habits.keys[place] == trait * size + relation)
            highest, lowest = max(highest, share), min(lowest, share)
            count, total = count + 1, total + share
    return highest, total / np.float32(max(count, 1)), min(lowest, highest)


@inlined
def growth_of(habits: Counted, relation: int, count: int) -> Any:
    return habits.growth[relation, np.searchsorted(_SIZES, count + 1)]
