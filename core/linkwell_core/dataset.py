"""A user's facts as ids, split for training and measuring."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import quoted
from linkwell_core.facts import Fact, counted, read_source
from linkwell_core.splitting import hold_out, wanted_size
from linkwell_core.vocabulary import Vocabulary, fully_known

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

    @property
    def splits(self) -> dict[str, Ids]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def joined(self, *splits: str) -> Ids:
        """The facts of `splits` whose names are all in the vocabulary."""
        return fully_known(np.concatenate([_NO_FACTS, *(self.splits[split] for split in splits)]))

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
        return [
            f"{split} facts"
            for split, facts in self.splits.items()
            if not np.array_equal(facts, other.splits[split])
        ]


def load_dataset(path: Path, seed: int, columns: str | None = None) -> tuple[Dataset, list[str]]:
    """Read and split a file or folder; also return notes for the user."""
    source = read_source(path, columns)
    vocabulary = Vocabulary.of(source.splits["train"])
    splits = {
        split: np.unique(vocabulary.encode(facts), axis=0)
        if split == "train"
        else vocabulary.encode(sorted(facts))
        for split, facts in source.splits.items()
    }
    notes = list(source.notes)
    for split in SPLITS[1:]:
        notes += describe_unknown_names(vocabulary, split, source.splits.get(split, []))

    borrowed: tuple[str, ...] = ()
    if "valid" not in splits:
        borrowed = ("valid",) if "test" in splits else ("valid", "test")
        wanted = wanted_size(len(splits["train"])) * len(borrowed)
        splits["train"], *held = hold_out(splits["train"], seed, len(borrowed))
        splits.update(zip(borrowed, held, strict=True))
        notes += _describe_shortfall(sum(map(len, held)), wanted)
    test = splits.get("test", _NO_FACTS)
    return Dataset(vocabulary, splits["train"], splits["valid"], test, borrowed), notes


def describe_unknown_names(vocabulary: Vocabulary, split: str, facts: list[Fact]) -> list[str]:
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
            "nothing can be held out, because every fact has a name that occurs in no other "
            "fact; training runs without validation"
        ]
    if held < wanted:
        return [
            f"the graph is sparse: only {held:,} of the usual {wanted:,} facts can be held out "
            "while every name stays in training"
        ]
    return []
