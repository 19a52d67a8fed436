"""A data set after facts were added and retracted, with its held-out facts still unseen."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.dataset import SPLITS, Dataset, describe_unknown_names
from linkwell_core.errors import InputError, quoted
from linkwell_core.facts import Descriptions, Fact, counted
from linkwell_core.mirrors import mirror_groups
from linkwell_core.reading.rdf import RDF_TYPE
from linkwell_core.reading.sources import Source
from linkwell_core.sorting import distinct_rows, rows_in
from linkwell_core.splitting import hold_out
from linkwell_core.vocabulary import UNKNOWN, Names, Vocabulary, fully_known

Splits = dict[str, Ids]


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
    unseen: Ids  # the training facts that were not trained on before


def revise(old: Dataset, new: Source, retraction: Retraction, seed: int) -> Revision:
    """No fact that `old` trained on, or retracted, is held out."""
    notes = [*old.notes, *new.notes]
    new = _checked(new, old, notes)
    given = [fact for facts in new.splits.values() for fact in facts]
    names = _of_names(*_all_names(old.vocabulary, Vocabulary.of(given)))
    splits = {split: _renumbered(ids, old.vocabulary, names) for split, ids in old.splits.items()}
    target = None if old.target is None else old.vocabulary.relations.names[old.target]

    removed, wrong = _retract(splits, retraction, old.vocabulary, names, given)
    if strangers := len(wrong - removed):
        notes.append(f"{counted(strangers, 'fact')} to retract, never in the graph, will be barred")
    added = _add(splits, new, names, old, seed, names.relations.ids.get(target or ""))
    if repeats := len(given) - added:
        notes.append(f"passed over {counted(repeats, 'new fact')} that the run already has")
    if not len(splits["train"]):
        raise InputError("no fact would be left to train on")
    _return_to_training(splits, old.borrowed)

    vocabulary = _of_names(
        (names.entities.names[at] for at in np.unique(splits["train"][:, [0, 2]])),
        (names.relations.names[at] for at in np.unique(splits["train"][:, 1])),
    ).described(_descriptions(old.vocabulary, new.descriptions, removed))
    if target is not None and target not in vocabulary.relations.ids:
        raise InputError("the run's target relation would have no fact left")
    for split in SPLITS[1:]:
        notes += describe_unknown_names(vocabulary, split, new.splits.get(split, []))
    train, valid, test = (_renumbered(splits[split], names, vocabulary) for split in SPLITS)
    dataset = Dataset(
        vocabulary,
        distinct_rows(train),
        valid,
        test,
        old.borrowed,
        target=None if target is None else vocabulary.relations.ids[target],
        notes=tuple(notes),
        retracted=tuple(sorted({*old.retracted}.difference(given) | removed | wrong)),
    )
    is_old = rows_in(dataset.train, _renumbered(old.train, old.vocabulary, vocabulary))
    return Revision(dataset, added, len(removed), dataset.train[~is_old])


def new_ids(old: Names, new: Names) -> Ids:
    """The id in `new` of each of the `old` names, or UNKNOWN."""
    return np.array([new.ids.get(name, UNKNOWN) for name in old.names], np.int64)


def _checked(new: Source, old: Dataset, notes: list[str]) -> Source:
    """With names in place of labels, which would otherwise become second entities."""
    if "test" in new.splits and "test" in old.borrowed:
        raise InputError(
            "this run is finished on its test facts too, so it takes no test file; "
            "measure its bundle on that file with linkwell evaluate"
        )
    entities, relations, resolved = old.vocabulary.entities, old.vocabulary.relations, set()

    def name_for(text: str, names: Names) -> str:
        if text in names.ids or text in new.descriptions.labels:
            return text
        owners = names.by_label.get(text.casefold(), ())
        if not any(text in names.labels[names.names[at]] for at in owners):
            return text
        resolved.add(text)
        return names.names[names.id(text)]

    kinds = entities, relations, entities
    splits: dict[str, Sequence[Fact]] = {
        split: list(dict.fromkeys(Fact(*map(name_for, fact, kinds)) for fact in facts))
        for split, facts in new.splits.items()
    }
    if resolved:
        notes.append(
            f"took {counted(len(resolved), 'label')} in the new facts, such as "
            f"{quoted(min(resolved))}, for the names that have them"
        )
    if facts := splits.get("train"):
        is_new = (old.vocabulary.encode(facts[:1]) == UNKNOWN).all()
        if is_new and all(map(set(facts[0]).isdisjoint, facts[1:])):
            raise InputError(
                f"the new facts may begin with a header: {', '.join(map(quoted, facts[0]))} occur "
                "nowhere else; if so, name the head, relation and tail columns with --columns"
            )
    return replace(new, splits=splits)


def _retract(
    splits: Splits, retraction: Retraction, old: Vocabulary, names: Vocabulary, given: list[Fact]
) -> tuple[set[Fact], set[Fact]]:
    """Take facts out of `splits`. Gives those, and the ones that were listed, by name.

    An unknown name is an error, since a misspelt fact would go on being offered.
    """
    entities, relations = (
        new_ids(old.entities, names.entities),
        new_ids(old.relations, names.relations),
    )
    entity, relation = old.entities.id, old.relations.id
    listed = [(entity(head), relation(kind), entity(tail)) for head, kind, tail in retraction.facts]
    wrong = _renumbered(np.array(listed, np.int64).reshape(-1, 3), old, names)
    entities = entities[[*map(entity, retraction.entities)]]
    relations = relations[[*map(relation, retraction.relations)]]

    def is_retracted(facts: Ids) -> Mask:
        named = np.isin(facts[:, [0, 2]], entities).any(axis=1) | np.isin(facts[:, 1], relations)
        return named | rows_in(facts, wrong)

    if len(both := np.flatnonzero(is_retracted(names.encode(given)))):
        raise InputError(f"({', '.join(map(quoted, given[both[0]]))}) is both added and retracted")
    removed = np.concatenate([facts[is_retracted(facts)] for facts in splits.values()])
    splits.update({split: facts[~is_retracted(facts)] for split, facts in splits.items()})
    return set(names.decode(fully_known(removed))), set(names.decode(wrong))


def _add(
    splits: Splits, new: Source, names: Vocabulary, old: Dataset, seed: int, target: int | None
) -> int:
    """Put the new facts into `splits`, and count those that were not there."""
    added, once_learnt = 0, fully_known(names.encode(old.retracted))
    for split, listed in new.splits.items():
        facts = names.encode(listed)
        if split == "train" and "test" not in old.borrowed:
            # A fact of a test file is not known until it is given as one.
            splits["test"] = splits["test"][~rows_in(splits["test"], facts)]
        facts = facts[~rows_in(facts, np.concatenate([*splits.values()]))]
        added += len(facts)
        is_seen = rows_in(facts, once_learnt)
        parts = {split: facts[~is_seen]}
        if split == "train" and old.borrowed and len(parts[split]):
            drawn = hold_out(parts[split], seed, len(old.borrowed), target)
            parts = dict(zip(old.finishing_splits, drawn, strict=True))
        splits["train"] = np.concatenate([splits["train"], facts[is_seen]])
        for name, part in parts.items():
            splits[name] = np.concatenate([splits[name], part])
    return added


def _return_to_training(splits: Splits, borrowed: tuple[str, ...]) -> None:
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


def _descriptions(old: Vocabulary, new: Descriptions, removed: Collection[Fact]) -> Descriptions:
    """A node's row replaces its types. In RDF they are facts, and come and go one by one."""
    described = old.descriptions()
    described.labels.update(new.labels)
    described.short_names.update(new.short_names)
    for name, types in new.types.items():
        kept = described.types.get(name, []) if RDF_TYPE in old.relations.ids else []
        described.types[name] = list(dict.fromkeys([*kept, *types]))
    for head, relation, tail in removed:
        if relation == RDF_TYPE and tail in described.types.get(head, ()):
            described.types[head].remove(tail)
    return described


def _all_names(*vocabularies: Vocabulary) -> tuple[set[str], set[str]]:
    return (
        {name for vocabulary in vocabularies for name in vocabulary.entities.names},
        {name for vocabulary in vocabularies for name in vocabulary.relations.names},
    )


def _of_names(entities: Iterable[str], relations: Iterable[str]) -> Vocabulary:
    return Vocabulary(Names("entity", sorted(entities)), Names("relation", sorted(relations)))


def _renumbered(facts: Ids, old: Vocabulary, new: Vocabulary) -> Ids:
    """`facts` [N, 3] by the ids of `new`, with UNKNOWN for a name that it lacks."""
    entities, relations = new_ids(old.entities, new.entities), new_ids(old.relations, new.relations)
    # UNKNOWN is -1, so it picks the last.
    entities, relations = np.append(entities, UNKNOWN), np.append(relations, UNKNOWN)
    return np.stack([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]], axis=1)
