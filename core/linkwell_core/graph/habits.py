"""What entities usually have, which shows where one of them may lack an answer.

An entity's traits are its types, and the relations and reciprocals that it has an answer to. Nearly
all that have a birthplace have a gender, so one that has only the first probably lacks the second.
"""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.links import Layer, Links, firsts, groups_of
from linkwell_core.graph.patching import folded
from linkwell_core.graph.searching import last_up_to
from linkwell_core.graph.vocabulary import Types
from linkwell_core.system.compiling import compiled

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


class Habits:
    """Counted once, and then applied to the links as they are."""

    def __init__(self, links: Links, types: Types) -> None:
        self._types, self._size = types, 2 * links.relation_count
        self._keys, self._shares = self._count_shares(links.base, Traits.of(links, types))
        self._growth = self._count_growth(links.base)

    def shares(self, links: Links, entities: Ids, relations: Ids) -> Floats:
        """[3, B]: of those that share a trait with the entity, the share that has the relation.

        It is the highest over the entity's other traits, the mean, and the lowest.
        """
        shares = np.zeros((3, len(entities)), np.float32)
        _look_up(links, self._types.pairs, self._keys, self._shares, entities, relations, shares)
        return shares

    def growth(self, relations: Ids, counts: Ids) -> Floats:
        """For queries with `counts` answers, the facts whose loss would leave one more like them,
        for each that there is. If facts go missing at random, their missing answers follow this.
        """
        return self._growth[relations, _SIZES.searchsorted(counts, "right")]

    def usual_holders(self, own: Traits, relation: int, least_share: float) -> Ids:
        """The entities that have `relation`, or a trait whose holders have it by `least_share`."""
        traits, relations = np.divmod(self._keys, self._size)
        usual = traits[(relations == relation) & (self._shares >= least_share)]
        places = np.flatnonzero(np.isin(own.ids, [relation, *usual], kind="table"))
        return np.unique(own.owners(places))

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
def _look_up(
    links: Links,
    typed: tuple[Ids, Ids],
    keys: Ids,
    shares: Floats,
    entities: Ids,
    relations: Ids,
    out: Floats,
) -> None:
    (owners, types), size = typed, 2 * links.relation_count
    for row in range(len(entities)):
        count, highest, total, lowest = 0, np.float32(0), np.float32(0), np.float32(1)
        layer, first, end = groups_of(links, entities[row])
        first_type = np.searchsorted(owners, entities[row])
        type_count = np.searchsorted(owners, entities[row] + 1) - first_type
        for at in range(first, end + type_count):
            trait = layer.group_relations[at] if at < end else size + types[first_type + at - end]
            if trait != relations[row]:
                key = trait * size + relations[row]
                place = last_up_to(keys, 0, len(keys), key)
                share = shares[place] * np.float32(keys[place] == key)
                highest, lowest = max(highest, share), min(lowest, share)
                count, total = count + 1, total + share
        if count:
            out[0, row], out[1, row], out[2, row] = highest, total / count, lowest
