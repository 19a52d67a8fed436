"""A data set after facts were added and retracted, with its held-out facts still unseen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.dataset import SPLITS, Dataset
from linkwell_core.errors import InputError, quoted
from linkwell_core.facts import Fact, counted
from linkwell_core.mirrors import mirror_groups
from linkwell_core.reading.sources import Source
from linkwell_core.splitting import hold_out
from linkwell_core.vocabulary import UNKNOWN, Names, Vocabulary, fully_known


@dataclass(frozen=True)
class Retraction:
    """An entity or a relation takes all its facts with it."""

    facts: Sequence[Fact] = ()
    entities: Sequence[str] = ()
    relations: Sequence[str] = ()


@dataclass(frozen=True)
class Revision:
    dataset: Dataset
    added: int
    removed: int


def revise(old: Dataset, new: Source, retraction: Retraction, seed: int) -> Revision:
    """No fact that `old` trained on, or retracted, is held out."""
    given = [fact for facts in new.splits.values() for fact in facts]
    names = _joined(old.vocabulary, given)
    splits = {
        split: renumbered(facts, old.vocabulary, names) for split, facts in old.splits.items()
    }
    earlier = renumbered(old.retracted, old.vocabulary, names)
    notes = list(new.notes)

    wrong = _encoded_retraction(retraction.facts, old.vocabulary, names)
    entities = [old.vocabulary.entities.id(name) for name in retraction.entities]
    relations = [old.vocabulary.relations.id(name) for name in retraction.relations]
    entities = [names.entities.ids[old.vocabulary.entities.names[at]] for at in entities]
    relations = [names.relations.ids[old.vocabulary.relations.names[at]] for at in relations]

    def is_retracted(facts: Ids) -> Mask:
        named = np.isin(facts[:, [0, 2]], entities).any(axis=1) | np.isin(facts[:, 1], relations)
        return named | _among(facts, wrong)

    if len(both := np.flatnonzero(is_retracted(names.encode(given)))):
        raise InputError(f"({', '.join(map(quoted, given[both[0]]))}) is both added and retracted")
    before = np.concatenate([*splits.values()])
    if strangers := int((~_among(wrong, before)).sum()):
        notes.append(
            f"{counted(strangers, 'retracted fact')} never in the graph will not be offered either"
        )
    splits = {split: facts[~is_retracted(facts)] for split, facts in splits.items()}
    removed = len(before) - sum(map(len, splits.values()))

    target = old.target
    if target is not None:
        target = names.relations.ids[old.vocabulary.relations.names[target]]
    added = _add(splits, new, names, old, earlier, seed, target)
    if repeats := len(given) - added:
        notes.append(f"passed over {counted(repeats, 'new fact')} that the run already has")
    if not len(splits["train"]):
        raise InputError("no fact would be left to train on")
    _return_to_training(splits, old.borrowed)

    train = splits["train"]
    vocabulary = (
        Vocabulary(
            Names("entity", (names.entities.names[at] for at in np.unique(train[:, [0, 2]]))),
            Names("relation", (names.relations.names[at] for at in np.unique(train[:, 1]))),
        )
        .described(old.vocabulary.descriptions())
        .described(new.descriptions)
    )
    if target is not None:
        target = vocabulary.relations.ids.get(names.relations.names[target])
        if target is None:
            raise InputError("the run's target relation would have no fact left")
    barred = np.concatenate([earlier[~_among(earlier, names.encode(given))], wrong])
    train, valid, test = (renumbered(splits[split], names, vocabulary) for split in SPLITS)
    retracted = np.unique(fully_known(renumbered(barred, names, vocabulary)), axis=0)
    parts = np.unique(train, axis=0), valid, test, old.borrowed, target, tuple(notes), retracted
    return Revision(Dataset(vocabulary, *parts), added, removed)


def renumbered(facts: Ids, old: Vocabulary, new: Vocabulary) -> Ids:
    """`facts` [N, 3] by the ids of `new`, with UNKNOWN for a name that it lacks."""
    entities, relations = new_ids(old.entities, new.entities), new_ids(old.relations, new.relations)
    # UNKNOWN is -1, so it picks the last.
    entities, relations = np.append(entities, UNKNOWN), np.append(relations, UNKNOWN)
    return np.stack([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]], axis=1)


def new_ids(old: Names, new: Names) -> Ids:
    return np.array([new.ids.get(name, UNKNOWN) for name in old.names], np.int64)


def _joined(old: Vocabulary, facts: list[Fact]) -> Vocabulary:
    new = Vocabulary.of(facts)
    return Vocabulary(
        Names("entity", sorted({*old.entities.names, *new.entities.names})),
        Names("relation", sorted({*old.relations.names, *new.relations.names})),
    )


def _encoded_retraction(facts: Sequence[Fact], old: Vocabulary, names: Vocabulary) -> Ids:
    """An unknown name is an error, since a misspelt fact would go on being offered."""
    entity, relation = old.entities.id, old.relations.id
    ids = np.array([(entity(h), relation(r), entity(t)) for h, r, t in facts], np.int64)
    return renumbered(ids.reshape(-1, 3), old, names)


def _add(
    splits: dict[str, Ids],
    new: Source,
    names: Vocabulary,
    old: Dataset,
    once_learnt: Ids,
    seed: int,
    target: int | None,
) -> int:
    """Put the new facts into `splits`, and count those that were not there."""
    added = 0
    for split, listed in new.splits.items():
        facts = names.encode(listed)
        if split == "train" and "test" not in old.borrowed:
            # A fact of a test file is not known until it is given as one.
            splits["test"] = splits["test"][~_among(splits["test"], facts)]
        facts = facts[~_among(facts, np.concatenate([*splits.values()]))]
        added += len(facts)
        is_seen = _among(facts, once_learnt)
        parts = {split: facts[~is_seen]}
        if split == "train" and old.borrowed and len(parts[split]):
            drawn = hold_out(parts[split], seed, len(old.borrowed), target)
            parts = dict(zip(old.finishing_splits, drawn, strict=True))
        splits["train"] = np.concatenate([splits["train"], facts[is_seen]])
        for name, part in parts.items():
            splits[name] = np.concatenate([splits[name], part])
    return added


def _return_to_training(splits: dict[str, Ids], borrowed: tuple[str, ...]) -> None:
    """Give back each borrowed fact whose mirror is now elsewhere, or whose name would be lost."""
    if not borrowed:
        return
    names = ("train", *borrowed)
    facts = np.concatenate([splits[split] for split in names])
    sides = np.arange(len(names)).repeat([len(splits[split]) for split in names])
    train = splits["train"]
    is_kept = np.isin(facts[:, [0, 2]], train[:, [0, 2]]).all(axis=1)
    sides[~(is_kept & np.isin(facts[:, 1], train[:, 1]))] = 0
    groups, earliest = mirror_groups(facts), sides.copy()
    np.minimum.at(earliest, groups, sides)
    splits.update({split: facts[earliest[groups] == at] for at, split in enumerate(names)})


def _among(facts: Ids, others: Ids) -> Mask:
    sizes = np.concatenate([facts, others]).max(axis=0, initial=0) + 2
    own, other = (np.ravel_multi_index(tuple(rows.T + 1), sizes) for rows in (facts, others))
    return np.isin(own, other)
