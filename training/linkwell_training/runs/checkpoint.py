"""The state that an unfinished run resumes from."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import msgspec

from linkwell_training.fit.loop import Position
from linkwell_training.models.model import Weights
from linkwell_training.runs.budget import Budget
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.storage import CHECKPOINT, Run, as_stored

_GROUPS = ("weights", "optimiser", "best", "final")


class Phase(StrEnum):
    TRAINING = "fitting"
    JOINING = "joining"
    MEASURING = "measuring"
    FINAL_TRAINING = "finishing"


@dataclass
class Checkpoint:
    """Stored as one file, so that its parts cannot get out of step."""

    budget: Budget
    position: Position
    result: TrainingResult
    phase: Phase = Phase.TRAINING
    weights: Weights = field(default_factory=dict)
    optimiser: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)  # of every model that validation has chosen
    final: Weights = field(default_factory=dict)  # of those that have trained on all facts
    member: int = 0  # the model that `weights` and `optimiser` belong to
    member_position: Position | None = None  # in place of `position`, for any but the first

    def save(self, run: Run) -> None:
        state = dict(vars(self))
        tensors = {f"{group}/{k}": own for group in _GROUPS for k, own in state.pop(group).items()}
        run.save_tensors(CHECKPOINT, tensors, as_stored(state))

    @classmethod
    def load(cls, run: Run) -> Self:
        tensors, state = run.load_tensors(CHECKPOINT)
        checkpoint = msgspec.convert(state, cls, str_keys=True)
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            getattr(checkpoint, group)[name] = tensor
        return checkpoint
