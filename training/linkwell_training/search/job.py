"""What a user asks of a search, checked before any work."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linkwell_core.errors import InputError
from linkwell_core.io.records import Input
from linkwell_core.system.durations import format_duration
from linkwell_training.data.dataset import Dataset
from linkwell_training.runs.checks import check_choice
from linkwell_training.runs.settings import MODELS, Settings, family_of, flattened
from linkwell_training.search.cells import STRATEGIES
from linkwell_training.search.record import Plan, Record, digest_of

DEFAULT_TIME_LIMIT = 30 * 60
# Starting PyTorch in the search and in its workers takes about half of this.
MIN_TIME_LIMIT = 15
_DEFAULT_PLAN = Plan(DEFAULT_TIME_LIMIT, 0, MODELS, STRATEGIES[0], {}, None)


@dataclass(frozen=True)
class SearchJob:
    data: Input
    out: Path
    # What the user chose, shaped like a settings file. `model` may also be a family.
    chosen: dict[str, Any] = field(default_factory=dict)
    strategy: str | None = None
    cluster: str | None = None
    columns: str | None = None
    device: str = "auto"
    resume: bool = False
    force: bool = False
    started: float = field(default_factory=time.monotonic)
    labels: Input | None = None
    target_relation: str | None = None


def plan_for(job: SearchJob, earlier: Record | None) -> Plan:
    """On resuming, what is left out comes from the `earlier` search, and a change is refused."""
    base, fixed = earlier.plan if earlier else _DEFAULT_PLAN, dict(job.chosen)
    model = fixed.pop("model", None)
    if model is not None:
        check_choice("model", model, ["acre", *MODELS])
    if job.strategy is not None:
        check_choice("strategy", job.strategy, STRATEGIES)
    given = Settings(seed=base.seed, time_limit=base.time_limit).updated(fixed)
    fixed = {name: value for name, value in fixed.items() if name not in ("seed", "time_limit")}
    plan = Plan(
        time_limit=given.time_limit or base.time_limit,
        seed=given.seed,
        models=tuple(m for m in MODELS if model in (m, family_of(m))) or base.models,
        strategy=job.strategy or base.strategy,
        fixed=json.loads(json.dumps(fixed)) or base.fixed,  # as the record will hold them
        columns=job.columns or base.columns,
        labels=str(job.labels.absolute()) if isinstance(job.labels, Path) else base.labels,
        target_relation=job.target_relation or base.target_relation,
    )
    if plan.time_limit < MIN_TIME_LIMIT:
        raise InputError(
            f"a search needs a time limit of {MIN_TIME_LIMIT}s or more, not "
            f"{format_duration(plan.time_limit)}; linkwell train takes a shorter one"
        )
    if earlier and _in_words(plan) != _in_words(base):
        before, after = _in_words(base), _in_words(plan)
        changes = [
            f"{name} was {value} and is now {after[name]}"
            for name, value in before.items()
            if value != after[name]
        ]
        raise _cannot_resume(job, "; ".join(changes))
    return base if earlier else plan


def check_same_data(job: SearchJob, earlier: Record, dataset: Dataset) -> None:
    if digest_of(dataset) != earlier.data:
        raise _cannot_resume(job, f"the data in {job.data} has changed")


def _in_words(plan: Plan) -> dict[str, object]:
    return {
        "--time-limit": format_duration(plan.time_limit),
        "--seed": plan.seed,
        "--model": ", ".join(plan.models),
        "--strategy": plan.strategy,
        "--config": flattened(plan.fixed) or "not set",
        "--columns": plan.columns or "not set",
        "--target-relation": plan.target_relation or "not set",
    }


def _cannot_resume(job: SearchJob, reason: str) -> InputError:
    return InputError(f"cannot resume {job.out}: {reason}. Undo the change, or start a new search")
