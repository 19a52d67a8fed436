"""The public functions that learn from facts. Each imports PyTorch only when it is called."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import Data, StrPath, extra, optional_input
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.keywords import takes
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import OnProgress, ignore_progress
from linkwell_training.runs.options import (
    AlignOptions,
    AuditOptions,
    JobOptions,
    SearchOptions,
    TrainOptions,
    UpdateOptions,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from linkwell_training.alignment.aligning import AlignmentResult
    from linkwell_training.audit.auditing import AuditResult
    from linkwell_training.runs.job import Job
    from linkwell_training.runs.results import TrainingResult
    from linkwell_training.search.searching import SearchResult


@takes(TrainOptions)
def train(
    data: Data, out: StrPath, *, on_progress: OnProgress = ignore_progress, **options: Any
) -> TrainingResult:
    """Train on a file or split folder of facts, and leave a run in `out`.

    `config` may also be a mapping of the same shape as the file; arguments override it.
    """
    asked = TrainOptions.of(**options)
    job = _job(out, asked, on_progress)
    with extra("train"):
        from linkwell_training import train as training
    return training.train(job, as_input(data), asked)


@takes(SearchOptions)
def search(
    data: Data, out: StrPath, *, on_progress: OnProgress = ignore_progress, **options: Any
) -> SearchResult:
    """Find the best model that `time_limit` allows, and leave it trained as a run in `out`."""
    asked = SearchOptions.of(**options)
    job = _job(out, asked, on_progress)
    with extra("train"):
        from linkwell_training.search import searching
    return searching.search(job, as_input(data), asked)


@takes(UpdateOptions)
def update(
    run: StrPath,
    new_facts: Data | None = None,
    *,
    out: StrPath,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> TrainingResult:
    """Continue `run` on a changed graph, and leave a new run in `out`."""
    asked = UpdateOptions.of(**options)
    job = _job(out, asked, on_progress)
    with extra("train"):
        from linkwell_training import update as updating
    return updating.update(job, Path(run), optional_input(new_facts), asked)


@takes(AlignOptions)
def align(
    left: Data,
    right: Data,
    seeds: Data,
    out: StrPath,
    *,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> AlignmentResult:
    """Match the entities of two graphs, given a file of known pairs, into `out`/matches.tsv."""
    asked = AlignOptions.of(**options)
    job = _job(out, asked, on_progress)
    with extra("train"):
        from linkwell_training.alignment import aligning
    return aligning.align(job, (as_input(left), as_input(right)), as_input(seeds), asked)


@takes(AuditOptions)
def audit(
    run: StrPath,
    *,
    out: StrPath | None = None,
    on_progress: OnProgress = ignore_progress,
    **options: Any,
) -> AuditResult | pa.Table:
    """Write every known fact of `run` to `out`, the most suspect first.

    With no `out`, it returns an Arrow table.
    """
    from linkwell_core.io.output.destination import Destination

    asked, clock = AuditOptions.of(**options), Clock()
    with extra("train"):
        from linkwell_training.audit import auditing
    destination = Destination(out, asked.force)
    return destination.outcome(auditing.audit(Path(run), destination, asked, clock, on_progress))


def _job(out: StrPath, asked: JobOptions, on_progress: OnProgress) -> Job:
    clock = Clock()  # the time limit includes loading PyTorch
    with extra("train"):
        from linkwell_training.runs.job import Job
    return Job(Path(out), asked, clock, on_progress)
