"""Changes a graph's links in time that follows the change, and leaves the old ones as they were.

The entities that are touched get all their links written again, in a new patch. So a walk reads
each entity from one place, and is as fast as before. A patch that has grown large becomes the base.
"""

import numpy as np

from linkwell_core.arrays import Ids, SmallIds
from linkwell_core.graph.links import Layer, Links, answers_in, groups_of, neighbours_of
from linkwell_core.graph.searching import at, holds
from linkwell_core.graph.sorting import run_starts
from linkwell_core.system.compiling import compiled, inlined

_MAX_PATCH_SHARE = 1 / 16  # of the base. Each change copies the patch, and a fold copies both.
_ENTITY, _RELATION, _ANSWER, _IS_ADDED = range(4)
_NO_RELATION = 2**31 - 1
_NO_CHANGES = np.empty((0, 4), np.int64)


def patched(links: Links, added: Ids, removed: Ids, entity_count: int) -> Links:
    """With the distinct facts `added` [N, 3], and without those `removed`."""
    added = added[~links.contains(added)] if len(added) else added
    removed = removed[links.contains(removed)] if links.fact_count and len(removed) else removed[:0]
    if not (len(added) or len(removed)):
        return links._replace(entity_count=entity_count)
    facts = np.concatenate([added, removed])
    changes = np.column_stack([facts, np.arange(len(facts)) < len(added)])
    reverses = changes[:, [_ANSWER, _RELATION, _ENTITY, _IS_ADDED]]
    reverses[:, _RELATION] += links.relation_count
    changes = _in_order(np.concatenate([changes, reverses]))
    slots = np.full(entity_count, -1, np.int32)
    slots[: len(links.slots)] = links.slots
    slots[changes[:, _ENTITY]] = 0
    owners = np.flatnonzero(slots >= 0)
    slots[owners] = np.arange(len(owners))
    return links._replace(
        entity_count=entity_count,
        fact_count=links.fact_count + len(added) - len(removed),
        patch=_rewritten(links, owners, changes),
        slots=slots,
    )


def tidied(links: Links) -> Links:
    """Before more changes: folded, if the patch has grown large."""
    is_large = len(links.patch.answers) > _MAX_PATCH_SHARE * len(links.base.answers)
    return folded(links) if is_large else links


def folded(links: Links) -> Links:
    """The same links, all in the base."""
    if not len(links.slots):
        return links
    return Links(*links[:3], _rewritten(links, np.arange(links.entity_count), _NO_CHANGES))


def _in_order(changes: Ids) -> Ids:
    ordered: Ids = changes[np.lexsort(changes.T[_ANSWER::-1])]
    return ordered


def _rewritten(links: Links, owners: Ids, changes: Ids) -> Layer:
    room = int(links.degrees(owners).sum()) + len(changes)
    groups = len(links.base.group_relations) + len(links.patch.group_relations) + len(changes)
    layer = Layer.with_room(len(owners), min(room, groups), room)
    pairs = _in_order(changes * np.array([1, 0, 1, 0]))
    pairs = pairs[run_starts(pairs[:, _ENTITY] << 32 | pairs[:, _ANSWER])]
    groups, answers, neighbours = _rewrite(links, owners, changes, pairs, layer)
    return layer._replace(
        group_relations=layer.group_relations[:groups],
        first_answer=layer.first_answer[: groups + 1],
        answers=layer.answers[:answers],
        neighbours=layer.neighbours[:neighbours],
    )


@compiled
def _rewrite(
    links: Links, owners: Ids, changes: Ids, pairs: Ids, new: Layer
) -> tuple[int, int, int]:
    """`pairs` are the sorted `changes` without their relations. Gives the sizes written."""
    change = pair = groups = answers = neighbours = 0
    for slot, entity in enumerate(owners):
        layer, group, end = groups_of(links, entity)
        while group < end or _relation_at(changes, change, entity) != _NO_RELATION:
            own = layer.group_relations[group] if group < end else _NO_RELATION
            relation, first = min(own, _relation_at(changes, change, entity)), change
            while _relation_at(changes, change, entity) == relation:
                change += 1
            old = answers_in(layer, group) if own == relation else layer.answers[:0]
            group += own == relation
            size = _merge(old, changes[first:change], new.answers, answers)
            if size > answers:
                new.group_relations[groups], new.first_answer[groups + 1] = relation, size
                groups, answers = groups + 1, size
        first = pair
        while _relation_at(pairs, pair, entity) != _NO_RELATION:
            for group in range(new.first_group[slot], groups):
                pairs[pair, _IS_ADDED] |= holds(answers_in(new, group), pairs[pair, _ANSWER])
            pair += 1
        old = neighbours_of(links, entity)
        neighbours = _merge(old, pairs[first:pair], new.neighbours, neighbours)
        new.first_group[slot + 1], new.first_neighbour[slot + 1] = groups, neighbours
    new.first_group[-1], new.first_neighbour[-1] = groups, neighbours
    return groups, answers, neighbours


@inlined
def _relation_at(changes: Ids, place: int, entity: int) -> int:
    is_own = place < len(changes) and changes[place, _ENTITY] == entity
    return changes[place, _RELATION] if is_own else _NO_RELATION


@inlined
def _merge(old: SmallIds, changes: Ids, new: SmallIds, size: int) -> int:
    """Append the rising `old` with its `changes` to the first `size` of `new`. Gives its size."""
    taken = 0
    for change in range(len(changes)):
        answer = changes[change, _ANSWER]
        while taken < len(old) and at(old, taken) <= answer:
            new[np.uint64(size)] = at(old, taken)
            size, taken = size + (at(old, taken) != answer), taken + 1
        if changes[change, _IS_ADDED]:
            new[size] = answer
            size += 1
    for place in range(len(old) - taken):
        new[np.uint64(size + place)] = at(old, taken + place)
    return size + len(old) - taken
