"""What a search keeps in its run folder. It is written as each trial ends, and resumes it."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import safetensors.torch

from linkwell_core.arrays import pack_arrays
from linkwell_core.bundle.manifest import checksum, read_manifest, write_manifest
from linkwell_core.errors import InputError
from linkwell_core.system.files import write_bytes
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.trainer import Rival
from linkwell_training.runs.settings import SETTINGS_FILE
from linkwell_training.runs.storage import SEARCH
from linkwell_training.search.trial import Outcome, Trial

LEADER = "leader.safetensors"  # the best trial's weights; removed once the search is complete
LEADERBOARD = "leaderboard.tsv"
PLOT = "search.png"
FILES = (SEARCH, LEADER, LEADERBOARD, PLOT, SETTINGS_FILE)


@dataclass(frozen=True)
class Plan:
    """What the user asked for."""

    time_limit: float
    seed: int
    models: tuple[str, ...]
    strategy: str
    fixed: dict[str, Any]  # settings that every candidate takes, shaped like a settings file
    columns: str | None
    labels: str | None = None
    target_relation: str | None = None


@dataclass
class Record:
    path: Path
    plan: Plan
    data: str  # a digest of the names and the splits
    loaded_at: float  # on the search's clock
    seconds: float = 0.0  # used before the winner's training
    trials: list[Trial] = field(default_factory=list)  # in the order in which they ended
    leader_checksum: str | None = None

    @classmethod
    def open(cls, path: Path) -> Self:
        stored = read_manifest(path / SEARCH, "search")
        del stored["format_version"]
        plan = Plan(**stored["plan"] | {"models": tuple(stored["plan"]["models"])})
        trials = [Trial.from_dict(trial) for trial in stored["trials"]]
        return replace(cls(path, **stored), plan=plan, trials=trials)

    def save(self, seconds: float) -> None:
        self.seconds = seconds
        content = vars(self) | {
            "plan": asdict(self.plan),
            "trials": [trial.to_dict() for trial in self.trials],
        }
        del content["path"]
        write_manifest(self.path / SEARCH, content)

    def add(self, outcome: Outcome) -> None:
        self.trials.append(outcome.trial)
        if outcome.weights and self.leader is outcome.trial:
            write_bytes(self.path / LEADER, outcome.weights)
            self.leader_checksum = checksum(self.path / LEADER)
        self.save(outcome.trial.ended_at)

    @property
    def ranked(self) -> list[Trial]:
        """The complete trials, best first; of equals, the earlier."""
        return sorted((t for t in self.trials if t.status == "complete"), key=lambda t: -t.merit)

    @property
    def leader(self) -> Trial | None:
        return next(iter(self.ranked), None)

    def rival(self) -> Rival | None:
        """The leader's weights, unless a kill fell between writing them and the record."""
        path, leader = self.path / LEADER, self.leader
        if leader and path.is_file() and checksum(path) == self.leader_checksum:
            return Rival(safetensors.torch.load(path.read_bytes()), leader.epochs)
        return None


def with_best_cell(chosen: dict[str, Any], path: Path) -> dict[str, Any]:
    """`chosen` settings, with the best cell of the search in `path`."""
    if (model := chosen.get("model", "interstellar")) != "interstellar":
        raise InputError(f"--cell is for --model interstellar, not {model}")
    for trial in Record.open(path).ranked:
        if trial.settings.family == "interstellar":
            own = chosen.get("interstellar", {}) | {"cell": asdict(trial.draw.cell)}
            return chosen | {"model": model, "interstellar": own}
    raise InputError(f"the search in {path} has no complete trial of an Interstellar cell")


def digest_of(dataset: Dataset) -> str:
    return hashlib.sha256(dataset.vocabulary.to_json() + pack_arrays(dataset.splits)).hexdigest()
