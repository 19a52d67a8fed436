"""A user's facts as ids, split for training and measuring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.sorting import distinct_rows
from linkwell_core.graph.vocabulary import Vocabulary, fully_known
from linkwell_core.io.labels import with_labels
from linkwell_core.io.records import Input
from linkwell_core.io.sources import read_source
from linkwell_training.data.splitting import hold_out, wanted_size

SPLITS = ("train", "valid", "test")
_NO_FACTS = np.empty((0, 3), np.int64)


@dataclass(frozen=True)
class Dataset:
    """Facts [N, 3] by split. Held-out facts may hold UNKNOWN ids, and then count as misses."""

    vocabulary: Vocabulary
    train: Ids
    valid: Ids
    test: Ids
    # The splits that linkwell cut from the training file, and gives back after measuring.
    borrowed: tuple[str, ...]
    target: int | None = None  # the one relation that steers and is measured
    notes: tuple[str, ...] = ()  # what the user should know about how the data was read
    # By updates. They are kept as names, since a name may be dropped and then come back.
    retracted: tuple[Fact, ...] = ()

    @property
    def splits(self) -> dict[str, Ids]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def joined(self, *splits: str) -> Ids:
        """The facts of `splits` whose names are all in the vocabulary."""
        return fully_known(np.concatenate([_NO_FACTS, *(self.splits[split] for split in splits)]))

    @cached_property
    def knowledge(self) -> Knowledge:
        """What a model knows while it is validated: the training facts. Its indexes are shared."""
        return Knowledge.of(self.vocabulary, self.train).overlaid(_NO_FACTS, self.barred)

    def graph(self, *splits: str) -> Graph:
        if splits == ("train",):
            return self.knowledge.base.graph
        return Graph(self.joined(*splits), len(self.vocabulary.relations))

    def __getstate__(self) -> dict[str, Any]:
        """Without the indexes, which are quicker built than sent."""
        return vars(replace(self))

    @property
    def barred(self) -> Ids:
        """The retracted facts that the model could offer."""
        return fully_known(self.vocabulary.encode(self.retracted))

    def measured(self, split: str) -> Ids:
        """The facts of a held-out `split` that count."""
        facts = self.splits[split]
        return facts if self.target is None else facts[facts[:, 1] == self.target]

    @property
    def finishing_splits(self) -> tuple[str, ...]:
        """What a finished model has learnt from."""
        return ("train", *self.borrowed)

    @property
    def needs_finishing(self) -> bool:
        return any(len(self.splits[split]) for split in self.borrowed)

    @property
    def known_splits(self) -> tuple[str, ...]:
        """What a bundle knows: all that the user gave, except a test file."""
        return SPLITS if "test" in self.borrowed else ("train", "valid")

    def differences(self, other: "Dataset") -> list[str]:
        """The parts in which `other` is not the same, in words."""
        mine, theirs = self.vocabulary, other.vocabulary
        if (mine.entities.names, mine.relations.names) != (
            theirs.entities.names,
            theirs.relations.names,
        ):
            return ["names"]  # and so other ids throughout
        if self.retracted != other.retracted:
            return ["retracted facts"]
        return ["target relations"] * (self.target != other.target) + [
            f"{split} facts"
            for split, facts in self.splits.items()
            if not np.array_equal(facts, other.splits[split])
        ]

    def as_given(self) -> "Dataset":
        """With the borrowed facts back in training, however they were drawn."""
        train = distinct_rows(self.joined(*self.finishing_splits))
        given = {
            split: _NO_FACTS if split in self.borrowed else self.splits[split] for split in SPLITS
        }
        return Dataset(self.vocabulary, train, given["valid"], given["test"], (), self.target)


def load_dataset(
    data: Input,
    seed: int,
    columns: str | None = None,
    labels: Input | None = None,
    target_relation: str | None = None,
) -> Dataset:
    source = read_source(data, columns)
    notes = list(source.notes)
    vocabulary = Vocabulary.of(source.splits["train"]).described(source.descriptions)
    if labels is not None:
        vocabulary = with_labels(vocabulary, labels, notes)
    target = None if target_relation is None else vocabulary.relations.id(target_relation)
    splits = {
        split: distinct_rows(vocabulary.encode(facts))
        if split == "train"
        else vocabulary.encode(sorted(facts))
        for split, facts in source.splits.items()
    }
    for split in SPLITS[1:]:
        notes += describe_unknown_names(vocabulary, split, source.splits.get(split, []))
    del source

    borrowed: tuple[str, ...] = ()
    if "valid" not in splits:
        borrowed = ("valid",) if "test" in splits else ("valid", "test")
        wanted = wanted_size(len(splits["train"])) * len(borrowed)
        splits["train"], *held = hold_out(splits["train"], seed, len(borrowed), target)
        splits.update(zip(borrowed, held, strict=True))
        notes += _describe_shortfall(sum(map(len, held)), wanted) if target is None else []
    parts = splits["train"], splits["valid"], splits.get("test", _NO_FACTS)
    dataset = Dataset(vocabulary, *parts, borrowed, target, tuple(notes))
    if target_relation is not None and not len(dataset.measured("valid")):
        raise InputError(
            f"{data} has no fact of {quoted(target_relation)} to validate on, so that cannot be "
            "the target relation"
        )
    return dataset


def describe_unknown_names(vocabulary: Vocabulary, split: str, facts: Sequence[Fact]) -> list[str]:
    names = vocabulary.unknown_names(facts)
    if not names:
        return []
    misses = len(facts) - len(fully_known(vocabulary.encode(facts)))
    shown = ", ".join(map(quoted, names[:5]))
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return [
        f"counted as missed: {counted(misses, f'{split} fact')} with a name that is not in "
        f"training ({shown}{more})"
    ]


def _describe_shortfall(held: int, wanted: int) -> list[str]:
    if held == 0:
        return [
            "nothing can be held out, because every fact, with its mirror, has a name that occurs "
            "nowhere else; training runs without validation"
        ]
    if held < wanted:
        return [
            f"the graph is sparse: only {held:,} of the usual {wanted:,} facts can be held out "
            "while every name stays in training"
        ]
    return []
