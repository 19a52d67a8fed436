"""Under `torchrun`, the first process owns the run and decides. The others only share its steps."""

from collections.abc import Callable
from contextlib import ExitStack

import torch

from linkwell_core.errors import UnavailableError
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_training.fit.distributed import Team, join
from linkwell_training.fit.hardware import training_on
from linkwell_training.fit.loop import Briefing, Stage
from linkwell_training.runs.storage import TrainingResult


def as_team(device: torch.device, lead: Callable[[Team], TrainingResult]) -> TrainingResult:
    """Every process gets the result."""
    team = join(device)
    try:
        return _follow(team, device) if team.rank else _lead(team, lead)
    finally:
        team.abandon()  # unless it was disbanded


def _lead(team: Team, lead: Callable[[Team], TrainingResult]) -> TrainingResult:
    result = None
    try:
        result = lead(team)
        return result
    finally:
        if not team.is_in_step:
            team.order(result)
            team.disband()


def _follow(team: Team, device: torch.device) -> TrainingResult:
    # A signal reaches every process, and the first needs the others until it has saved.
    with deferred_interrupts(lambda: None):
        result = _obey(team, device)
        team.disband()
    if result is None:
        raise UnavailableError("the first process of this training stopped, and says why")
    return result


def _obey(team: Team, device: torch.device) -> TrainingResult | None:
    stage = None
    with ExitStack() as stages:
        while True:
            match team.order():
                case Briefing(model, examples, settings, position, optimiser):
                    stages.enter_context(training_on(device, settings))
                    stage = Stage(model.to(device), examples, settings, position, team)
                    stage.optimiser.load_state(optimiser)
                case float(rate) if stage:
                    stage.step_at(rate)
                case TrainingResult() as result:
                    return result
                case _:
                    return None
