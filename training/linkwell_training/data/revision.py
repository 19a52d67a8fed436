"""A data set after facts were added and retracted, with its held-out facts still unseen."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.attributes import merged, without
from linkwell_core.graph.facts import Descriptions, Fact, counted
from linkwell_core.graph.formulas import without_guard
from linkwell_core.graph.mirrors import mirror_groups
from linkwell_core.graph.sorting import distinct_rows, rows_in
from linkwell_core.graph.vocabulary import UNKNOWN, Names, Vocabulary, fully_known
from linkwell_core.io.labels import only_described
from linkwell_core.io.rdf import RDF_TYPE
from linkwell_core.io.sources import Source
from linkwell_training.data.dataset import SPLITS, Dataset, describe_unknown_names
from linkwell_training.data.splitting import hold_out

Splits = dict[str, Ids]


@dataclass(frozen=True)
class Retraction:
    """Only `facts` are remembered, as false. An entity or a relation takes its facts with it."""

    facts: Sequence[Fact] = ()
    entities: Sequence[str] = ()
    relations: Sequence[str] = ()
    erased: Sequence[Fact] = ()
    values: Sequence[Fact] = ()  # of attributes
    unchecked: Collection[str] = ()  # names from a journal, which the run need not have

    def covers(self, facts: Ids, names: Vocabulary) -> Mask:
        entities = [names.entities.ids[name] for name in self.entities]
        relations = [names.relations.ids[name] for name in self.relations]
        named = np.isin(facts[:, [0, 2]], entities).any(axis=1) | np.isin(facts[:, 1], relations)
        return named | rows_in(facts, names.encode([*self.facts, *self.erased]))


@dataclass(frozen=True)
class Revision:
    dataset: Dataset
    added: int
    removed: int
    erased: int  # those that were in the graph are among the removed too
    relearnt: Ids  # the entities of the erased facts, whose weights must not be carried over
    unseen: Ids  # the training facts that the carried weights have not learnt from


def revise(old: Dataset, new: Source, retraction: Retraction, seed: int) -> Revision:
    """No fact that `old` trained on, or retracted, is held out."""
    notes = [*old.notes, *new.report.remarks]
    new, retraction = _checked(new, old, notes), _by_name(retraction, old)
    given = [fact for facts in new.splits.values() for fact in facts]
    named, known = Vocabulary.of([*given, *old.retracted, *retraction.facts]), old.vocabulary
    names = _of_names(
        {*known.entities.names, *named.entities.names},
        {*known.relations.names, *named.relations.names},
    )
    splits = {split: _renumbered(ids, old.vocabulary, names) for split, ids in old.splits.items()}
    target = old.target_relation

    removed, wrong = _retract(splits, retraction, names, given), set(retraction.facts)
    if strangers := len(wrong - removed):
        notes.append(
            f"{counted(strangers, 'fact')} to retract, not in the graph, will never be offered"
        )
    erased = removed.union(old.retracted).intersection(retraction.erased)
    if absent := sorted(set(retraction.erased) - erased):
        notes.append(
            f"passed over {counted(len(absent), 'fact')} to erase that the run does not have, "
            f"such as {_shown(absent[0])}"
        )
    false = sorted({*old.retracted}.difference(given) | wrong)
    is_forgotten = replace(retraction, facts=()).covers(names.encode(false), names)
    added = _add(splits, new, names, old, seed, names.relations.ids.get(target or ""))
    if repeats := len(given) - added:
        notes.append(f"passed over {counted(repeats, 'new fact')} that the run already has")
    if not len(splits["train"]):
        raise InputError("no fact would be left to train on")
    _return_to_training(splits, old.auto_held_out)

    gone, relations = {*retraction.entities}, np.unique(splits["train"][:, 1])
    linked = [names.entities.names[at] for at in np.unique(splits["train"][:, [0, 2]])]
    vocabulary = _of_names(linked, (names.relations.names[at] for at in relations))
    vocabulary = _of_names(
        {*linked, *_only_described(old, vocabulary, new.descriptions) - gone},
        vocabulary.relations.names,
    ).described(_descriptions(old.vocabulary, new.descriptions, removed, gone))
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
        old.auto_held_out,
        target=None if target is None else vocabulary.relations.ids[target],
        notes=tuple(notes),
        retracted=tuple(compress(false, ~is_forgotten)),
        attributes=merged(
            [[without(old.attributes, retraction.values)], new.descriptions.attributes],
            vocabulary.entities.names,
        ),
    )
    relearnt = np.setdiff1d(vocabulary.encode([*erased])[:, [0, 2]], UNKNOWN)
    is_learnt = rows_in(dataset.train, _renumbered(old.train, old.vocabulary, vocabulary))
    is_learnt &= ~np.isin(dataset.train[:, [0, 2]], relearnt).any(axis=1)
    return Revision(dataset, added, len(removed), len(erased), relearnt, dataset.train[~is_learnt])


def _only_described(old: Dataset, linked: Vocabulary, new: Descriptions) -> set[str]:
    """Those that never had a fact. One that loses its last goes, with all that was said of it."""
    entities = old.vocabulary.entities
    degrees = np.bincount(old.train[:, ::2].ravel(), minlength=len(entities))
    return {entities.names[at] for at in np.flatnonzero(degrees == 0).tolist()} | only_described(
        linked, [new]
    )


def new_ids(old: Names, new: Names) -> Ids:
    """The id in `new` of each of the `old` names, or UNKNOWN."""
    return np.array([new.ids.get(name, UNKNOWN) for name in old.names], np.int64)


def _checked(new: Source, old: Dataset, notes: list[str]) -> Source:
    """With names in place of labels, which would otherwise become second entities."""
    if "test" in new.splits and "test" in old.auto_held_out:
        raise InputError(
            "this run's final weights learn from its test facts too, so it takes no test file; "
            "measure its bundle on that file with linkwell evaluate"
        )
    entities, relations, resolved = old.vocabulary.entities, old.vocabulary.relations, set()

    def name_for(text: str, names: Names) -> str:
        if text in names.ids or text in new.descriptions.labels:
            return text
        if (bare := without_guard(text)) in names.ids:
            return bare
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
            f"read {counted(len(resolved), 'label')} in the new facts, such as "
            f"{quoted(min(resolved))}, as the known entities or relations that they name"
        )
    if facts := splits.get("train"):
        is_new = (old.vocabulary.encode(facts[:1]) == UNKNOWN).all()
        if is_new and all(map(set(facts[0]).isdisjoint, facts[1:])):
            raise InputError(
                f"the new facts may begin with a header: {', '.join(map(quoted, facts[0]))} occur "
                "nowhere else; if so, name the head, relation and tail columns with --columns"
            )
    return replace(new, splits=splits)


def _by_name(retraction: Retraction, old: Dataset) -> Retraction:
    """With names in place of labels. An unknown one is an error, since a misspelt fact would stay.

    A name counts as known while a retracted fact has it, so that it can still be forgotten.
    """
    left = Vocabulary.of(old.retracted)

    def name_in(known: Names, others: Names, text: str) -> str:
        is_taken = text in others.ids or text in retraction.unchecked
        return text if is_taken else known.names[known.id(text)]

    entity = partial(name_in, old.vocabulary.entities, left.entities)
    relation = partial(name_in, old.vocabulary.relations, left.relations)
    facts, erased = (
        [Fact(entity(head), relation(kind), entity(tail)) for head, kind, tail in listed]
        for listed in (retraction.facts, retraction.erased)
    )
    entities, relations = map(entity, retraction.entities), map(relation, retraction.relations)
    return Retraction(facts, [*entities], [*relations], erased, retraction.values)


def _retract(
    splits: Splits, retraction: Retraction, names: Vocabulary, given: list[Fact]
) -> set[Fact]:
    """Take facts out of `splits`, and give them by name."""
    if both := next(compress(given, retraction.covers(names.encode(given), names)), None):
        verb = "erased" if both in retraction.erased else "retracted"
        raise InputError(f"{_shown(both)} is both added and {verb}")
    removed = set[Fact]()
    for split, facts in splits.items():
        is_removed = retraction.covers(facts, names)
        removed.update(names.decode(fully_known(facts[is_removed])))
        splits[split] = facts[~is_removed]
    return removed


def _shown(fact: Fact) -> str:
    return f"({', '.join(map(quoted, fact))})"


def _add(
    splits: Splits, new: Source, names: Vocabulary, old: Dataset, seed: int, target: int | None
) -> int:
    """Put the new facts into `splits`, and count those that were not there."""
    added, once_learnt = 0, fully_known(names.encode(old.retracted))
    for split, listed in new.splits.items():
        facts = names.encode(listed)
        if split == "train" and "test" not in old.auto_held_out:
            # A fact of a test file is not known until it is given as one.
            splits["test"] = splits["test"][~rows_in(splits["test"], facts)]
        facts = facts[~rows_in(facts, np.concatenate([*splits.values()]))]
        added += len(facts)
        is_seen = rows_in(facts, once_learnt)
        parts = {split: facts[~is_seen]}
        if split == "train" and old.auto_held_out and len(parts[split]):
            drawn = hold_out(parts[split], seed, len(old.auto_held_out), target)
            parts = dict(zip(old.final_splits, drawn, strict=True))
        splits["train"] = np.concatenate([splits["train"], facts[is_seen]])
        for name, part in parts.items():
            splits[name] = np.concatenate([splits[name], part])
    return added


def _return_to_training(splits: Splits, auto_held_out: tuple[str, ...]) -> None:
    """Give back each held-out fact whose name would be lost, and move a test fact to its mirror."""
    if not auto_held_out:
        return
    names = ("train", *auto_held_out)
    facts = np.concatenate([splits[split] for split in names])
    sides = np.arange(len(names)).repeat([len(splits[split]) for split in names])
    train = splits["train"]
    is_kept = np.isin(facts[:, [0, 2]], train[:, [0, 2]]).all(axis=1)
    sides[~(is_kept & np.isin(facts[:, 1], train[:, 1]))] = 0
    groups, earliest = mirror_groups(facts), sides.copy()
    np.minimum.at(earliest, groups, sides)
    sides = np.where(sides == names.index("valid"), sides, earliest[groups])
    splits.update({split: facts[sides == at] for at, split in enumerate(names)})


def _descriptions(
    old: Vocabulary, new: Descriptions, removed: Collection[Fact], gone: Collection[str]
) -> Descriptions:
    """A node's row replaces its types. In RDF they are facts, and come and go one by one."""
    described = old.descriptions()
    described.labels.update(new.labels)
    described.short_names.update(new.short_names)
    described.id_spaces.update(new.id_spaces)
    for name, types in new.types.items():
        kept = described.types.get(name, []) if RDF_TYPE in old.relations.ids else []
        described.types[name] = list(dict.fromkeys([*kept, *types]))
    for head, relation, tail in removed:
        if relation == RDF_TYPE and tail in described.types.get(head, ()):
            described.types[head].remove(tail)
    for types in described.types.values():  # an entity that goes may be the type of others
        types[:] = [kind for kind in types if kind not in gone]
    return described


def _of_names(entities: Iterable[str], relations: Iterable[str]) -> Vocabulary:
    return Vocabulary(Names("entity", sorted(entities)), Names("relation", sorted(relations)))


def _renumbered(facts: Ids, old: Vocabulary, new: Vocabulary) -> Ids:
    """`facts` [N, 3] by the ids of `new`, with UNKNOWN for a name that it lacks."""
    entities, relations = new_ids(old.entities, new.entities), new_ids(old.relations, new.relations)
    # UNKNOWN is -1, so it picks the last.
    entities, relations = np.append(entities, UNKNOWN), np.append(relations, UNKNOWN)
    return np.stack([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]], axis=1)
