"""Under `torchrun`, rank 0 owns the run and decides. The other ranks only share its steps."""

from collections.abc import Callable
from contextlib import ExitStack

from linkwell_core.errors import UnavailableError
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_training.fit.distributed import join_group
from linkwell_training.fit.hardware import training_on
from linkwell_training.fit.loop import LoopState, TrainingLoop
from linkwell_training.runs.job import Job
from linkwell_training.runs.results import TrainingResult


def on_rank_zero(job: Job, work: Callable[[], TrainingResult]) -> TrainingResult:
    """Every rank gets the result."""
    job.group = join_group(job.device)
    try:
        result = _share_steps(job) if job.group.rank else _do(job, work)
    finally:
        job.group.abort()  # unless it was closed
    if result is None:
        raise UnavailableError("the first process of this training stopped, and says why")
    return result


def _do(job: Job, work: Callable[[], TrainingResult]) -> TrainingResult:
    result = None
    try:
        result = work()
        return result
    finally:
        if not job.group.is_in_step:
            job.group.broadcast(result)
            job.group.close()


def _share_steps(job: Job) -> TrainingResult | None:
    # A signal reaches every rank, and rank 0 needs the others until it has saved.
    with deferred_interrupts(lambda: None), ExitStack() as loops:
        while isinstance(message := job.group.broadcast(), LoopState | float):
            if isinstance(message, LoopState):
                model, examples, settings, position, optimiser = message
                loops.enter_context(training_on(job.device, settings))
                loop = TrainingLoop(model.to(job.device), examples, settings, position, job.group)
                loop.optimiser.load_state(optimiser)
            else:
                loop.step_at(message)
        job.group.close()
    return message if isinstance(message, TrainingResult) else None
