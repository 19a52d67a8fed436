"""What a user asks of a search."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from linkwell_core.errors import InputError
from linkwell_core.system.durations import format_duration
from linkwell_training.models.families import FAMILIES, MODELS
from linkwell_training.runs.job import Job
from linkwell_training.runs.options import SearchOptions
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.values import Changes, checked, flattened
from linkwell_training.search.cells import Strategy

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
