"""What a search keeps in its run folder, and resumes from: what was asked, and the trials."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import msgspec
import safetensors.torch

from linkwell_core.arrays import pack_arrays
from linkwell_core.bundle.manifest import checksum, read_manifest, write_manifest
from linkwell_core.errors import InputError
from linkwell_core.system.durations import format_duration
from linkwell_core.system.files import write_bytes
from linkwell_training.data.dataset import Dataset
from linkwell_training.models.families import FAMILIES, MODELS
from linkwell_training.phases.tracking import BestTrial
from linkwell_training.runs.job import Job
from linkwell_training.runs.options import SearchOptions
from linkwell_training.runs.settings import AUTO, Settings
from linkwell_training.runs.storage import SEARCH, as_stored, from_stored
from linkwell_training.runs.values import Changes, checked, flattened
from linkwell_training.search.cells import Strategy
from linkwell_training.search.trial import Trial

BEST_WEIGHTS = "leader.safetensors"  # removed once the search is complete
# Starting PyTorch in the search and in its workers takes about half of this.
_MIN_TIME_LIMIT = 15


@dataclass(frozen=True)
class Plan:
    time_limit: float
    seed: int
    models: tuple[str, ...]
    strategy: str
    fixed: Changes  # settings that every candidate takes
    columns: str | None = None
    labels: str | None = None
    target_relation: str | None = None

    def as_options(self) -> Changes:
        return {
            "--time-limit": format_duration(self.time_limit),
            "--seed": self.seed,
            "--model": ", ".join(self.models),
            "--strategy": self.strategy,
            "--config": flattened(self.fixed) or None,
            "--columns": self.columns,
            "--target-relation": self.target_relation,
        }


def plan_for(job: Job, asked: SearchOptions, earlier: Plan | None) -> Plan:
    """On resuming, what is left out comes from the `earlier` plan, and a change is refused."""
    base, fixed = earlier or Plan(30 * 60, 0, tuple(sorted(MODELS)), "warm", {}), dict(job.chosen)
    choices = {model: (model,) for model in MODELS} | {f.name: f.models for f in FAMILIES}
    choices[AUTO] = tuple(sorted(MODELS))
    model = checked("model", fixed.pop("model", None), Literal[tuple(choices)] | None)
    given = Settings(seed=base.seed, time_limit=base.time_limit).updated(fixed)
    fixed = {name: value for name, value in fixed.items() if name not in ("seed", "time_limit")}
    plan = Plan(
        time_limit=given.time_limit or base.time_limit,
        seed=given.seed,
        models=choices.get(model, base.models),
        strategy=checked("strategy", asked.strategy, Strategy | None) or base.strategy,
        fixed=json.loads(json.dumps(fixed)) or base.fixed,  # as the record will hold them
        columns=asked.columns or base.columns,
        labels=str(asked.labels.absolute()) if isinstance(asked.labels, Path) else base.labels,
        target_relation=asked.target_relation or base.target_relation,
    )
    if plan.time_limit < _MIN_TIME_LIMIT:
        raise InputError(
            f"a search needs a time limit of {_MIN_TIME_LIMIT}s or more, not "
            f"{format_duration(plan.time_limit)}; linkwell train takes a shorter one"
        )
    if earlier:
        job.check_unchanged(earlier.as_options(), plan.as_options())
    return earlier or plan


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
