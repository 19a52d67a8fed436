"""A user's facts as ids, split for training and measuring."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.attributes import as_table
from linkwell_core.graph.facts import Fact, counted
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.mirrors import Mirrors
from linkwell_core.graph.sorting import distinct_rows
from linkwell_core.graph.vocabulary import Vocabulary, fully_known
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.options import DataOptions
from linkwell_core.io.summary import read_graph
from linkwell_training.data.splitting import hold_out, target_surplus, wanted_size

SPLITS = ("train", "valid", "test")
MAX_VALIDATION_FACTS = 3000  # that are scored after an epoch
MIN_VALIDATION_FACTS = 20  # fewer would pick a model by luck
_CHANCE_SPREAD = 0.35  # of one query's reciprocal rank
_NO_FACTS = np.empty((0, 3), np.int64)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """Facts [N, 3] by split. Held-out facts may hold UNKNOWN ids, and then count as misses."""

    vocabulary: Vocabulary
    train: Ids
    valid: Ids
    test: Ids
    # The splits that linkwell cut from the training file, and trains on after measuring.
    auto_held_out: tuple[str, ...]
    target: int | None = None  # the one relation that is validated and measured
    notes: tuple[str, ...] = ()  # what the user should know about how the data was read
    # By updates. They are kept as names, since a name may be dropped and then come back.
    retracted: tuple[Fact, ...] = ()
    attributes: Any = field(default_factory=lambda: as_table([]))  # of the entities
    summary: tuple[str, ...] = ()  # of the files, when they have just been read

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

    @cached_property
    def mirrors(self) -> Mirrors:
        """Of linkwell's own split. A split that the user gave is taken as it is."""
        return Mirrors.found_in(self.train if "valid" in self.auto_held_out else _NO_FACTS)

    @property
    def lone_facts(self) -> Ids:
        """The validation facts that were held out without their mirror."""
        facts = self.joined("valid")
        lone: Ids = facts[self.mirrors.known(facts, self.knowledge.base.graph)]
        return lone

    @property
    def with_lone_facts(self) -> Knowledge:
        return self.knowledge.overlaid(self.lone_facts, self.barred)

    def graph(self, *splits: str) -> Graph:
        if splits == ("train",):
            return self.knowledge.base.graph
        return Graph(self.joined(*splits), len(self.vocabulary.relations))

    def __getstate__(self) -> dict[str, Any]:
        """Without the indexes, which are quicker built than sent."""
        return vars(replace(self))

    @property
    def target_relation(self) -> str | None:
        return None if self.target is None else self.vocabulary.relations.names[self.target]

    @property
    def barred(self) -> Ids:
        """The retracted facts that the model could offer."""
        return fully_known(self.vocabulary.encode(self.retracted))

    def measured(self, split: str) -> Ids:
        """The facts of a held-out `split` that count."""
        facts = self.splits[split]
        return facts if self.target is None else facts[facts[:, 1] == self.target]

    def given_back(self) -> Floats:
        """For each relation [R]: the test facts that a bundle knows, for each validation fact."""
        shares = np.zeros(len(self.vocabulary.relations), np.float32)
        shares[slice(None) if self.target is None else self.target] = "test" in self.auto_held_out
        return shares

    def surplus(self) -> Floats:
        """For each relation [R]: the facts that were held out, for each that the graph is taken to
        lack. A target has more held out so as to be measured well, which makes no fact likelier.
        """
        ratios = np.ones(len(self.vocabulary.relations), np.float32)
        if self.target is not None and "valid" in self.auto_held_out:
            count = sum(len(self.measured(split)) for split in self.final_splits)
            ratios[self.target] = target_surplus(count)
        return ratios

    @property
    def final_splits(self) -> tuple[str, ...]:
        """What the final weights have learnt from."""
        return ("train", *self.auto_held_out)

    @property
    def has_final_training(self) -> bool:
        return any(len(self.splits[split]) for split in self.auto_held_out)

    @property
    def known_splits(self) -> tuple[str, ...]:
        """What a bundle knows: all that the user gave, except a test file."""
        return SPLITS if "test" in self.auto_held_out else ("train", "valid")

    def differences(self, other: "Dataset") -> list[str]:
        """The parts in which `other` is not the same, in words."""
        mine, theirs = (
            (of.vocabulary.entities.names, of.vocabulary.relations.names) for of in (self, other)
        )
        if mine != theirs:
            return ["names"]  # and so other ids throughout
        if self.retracted != other.retracted:
            return ["retracted facts"]
        if self.target != other.target:
            return ["target relations"]
        return [f"{s} facts" for s in SPLITS if not np.array_equal(self.splits[s], other.splits[s])]

    def as_given(self) -> "Dataset":
        """With the automatically held-out facts back in training, however they were drawn."""
        train = distinct_rows(self.joined(*self.final_splits))
        valid, test = (_NO_FACTS if s in self.auto_held_out else self.splits[s] for s in SPLITS[1:])
        return Dataset(self.vocabulary, train, valid, test, (), self.target)


def chance_difference(facts: int) -> float:
    """About how far apart chance alone puts the MRRs of two like models on this many facts."""
    return _CHANCE_SPREAD / math.sqrt(2 * max(facts, MIN_VALIDATION_FACTS))


def load_dataset(
    data: Input, seed: int, options: DataOptions | None = None, lone: bool = True
) -> Dataset:
    options = options or DataOptions()
    reading, target_relation = read_graph(data, options), options.target_relation
    source, vocabulary, summary = reading.source, reading.vocabulary, reading.summary
    notes, attributes = [*summary.notes, *summary.warnings], reading.attributes
    target = None if target_relation is None else vocabulary.relations.id(target_relation)
    splits = {
        split: vocabulary.encode(sorted(source.splits[split])) for split in [*source.splits][1:]
    }
    splits["train"] = distinct_rows(reading.train)
    for split in SPLITS[1:]:
        notes += describe_unknown_names(vocabulary, split, source.splits.get(split, []))
    del source, reading

    auto_held_out: tuple[str, ...] = ()
    if "valid" not in splits:
        auto_held_out = ("valid",) if "test" in splits else ("valid", "test")
        wanted = wanted_size(len(splits["train"])) * len(auto_held_out)
        splits["train"], *held = hold_out(splits["train"], seed, len(auto_held_out), target, lone)
        splits.update(zip(auto_held_out, held, strict=True))
        if target is None:
            notes += _describe_shortfall(sum(map(len, held)), wanted)
    parts = splits["train"], splits["valid"], splits.get("test", _NO_FACTS)
    dataset = Dataset(
        vocabulary,
        *parts,
        auto_held_out,
        target,
        tuple(notes),
        (),
        attributes,
        (*summary.main_lines(),),
    )
    if target_relation is not None and not len(dataset.measured("valid")):
        raise InputError(
            f"{data} has no fact of {quoted(target_relation)} to validate on, so that cannot be "
            "the target relation"
        )
    return dataset


def announce_data(dataset: Dataset) -> None:
    for line in dataset.summary:
        log.info("%s", line)
    for note in dataset.notes:
        log.warning("%s", note)
    sizes = [f"{len(facts):,}" for facts in dataset.splits.values()]
    log.info("Facts: %s to train on, %s to validate on, %s to test on.", *sizes)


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
