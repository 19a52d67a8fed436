"""What a search keeps in its run folder. It is written as each trial ends, and resumes it."""

import hashlib
from pathlib import Path
from typing import Self

import msgspec
import safetensors.torch

from linkwell_core.arrays import pack_arrays
from linkwell_core.bundle.manifest import checksum, read_manifest, write_manifest
from linkwell_core.errors import InputError
from linkwell_core.system.files import write_bytes
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.trainer import BestTrial
from linkwell_training.runs.storage import SEARCH, as_stored, from_stored
from linkwell_training.runs.values import Changes
from linkwell_training.search.plan import Plan
from linkwell_training.search.trial import Trial

BEST_WEIGHTS = "leader.safetensors"  # removed once the search is complete


class Record(msgspec.Struct, rename={"best_checksum": "leader_checksum"}):
    plan: Plan
    data: str  # a digest of the names and the splits
    loaded_at: float  # on the search's clock
    seconds: float = 0.0  # used before the winner's training
    trials: list[Trial] = msgspec.field(default_factory=list)  # in the order in which they ended
    best_checksum: str | None = None

    @classmethod
    def open(cls, path: Path) -> Self:
        return from_stored(read_manifest(path / SEARCH, "search"), cls, path)

    def save(self, path: Path, seconds: float) -> None:
        self.seconds = seconds
        write_manifest(path / SEARCH, as_stored(self))

    def add(self, path: Path, trial: Trial, weights: bytes | None) -> None:
        self.trials.append(trial)
        if weights and self.best_trial is trial:
            write_bytes(path / BEST_WEIGHTS, weights)
            self.best_checksum = checksum(path / BEST_WEIGHTS)
        self.save(path, trial.ended_at)

    @property
    def ranked(self) -> list[Trial]:
        """The complete trials, best first; of equals, the earlier."""
        return sorted((t for t in self.trials if t.status == "complete"), key=lambda t: -t.merit)

    @property
    def best_trial(self) -> Trial | None:
        return next(iter(self.ranked), None)

    def best_weights(self, path: Path) -> BestTrial | None:
        """None if a kill fell between writing them and the record."""
        file, best = path / BEST_WEIGHTS, self.best_trial
        if best and file.is_file() and checksum(file) == self.best_checksum:
            return BestTrial(safetensors.torch.load(file.read_bytes()), best.epochs)
        return None


def with_best_cell(chosen: Changes, path: Path) -> Changes:
    """`chosen` settings, with the best cell of the search in `path`."""
    if (model := chosen.get("model", "interstellar")) != "interstellar":
        raise InputError(f"--cell is for --model interstellar, not {model}")
    for trial in Record.open(path).ranked:
        if trial.settings.model == "interstellar":
            own = chosen.get("interstellar", {}) | {"cell": msgspec.to_builtins(trial.draw.cell)}
            return chosen | {"model": model, "interstellar": own}
    raise InputError(f"the search in {path} has no complete trial of an Interstellar cell")


def digest_of(dataset: Dataset) -> str:
    return hashlib.sha256(dataset.vocabulary.to_json() + pack_arrays(dataset.splits)).hexdigest()
