"""The state that an unfinished run resumes from."""

from dataclasses import asdict, dataclass, field
from typing import Literal, Self

import msgspec

from linkwell_training.fit.loop import Position
from linkwell_training.fit.schedule import Schedule
from linkwell_training.models.families import Weights
from linkwell_training.runs.budget import Budget
from linkwell_training.runs.storage import CHECKPOINT, Run, TrainingResult

Phase = Literal["fitting", "measuring", "finishing"]
_GROUPS = ("weights", "optimiser", "best")


@dataclass
class Checkpoint:
    """Stored as one file, so that its parts cannot get out of step."""

    budget: Budget
    position: Position
    result: TrainingResult = field(default_factory=TrainingResult)
    phase: Phase = "fitting"
    weights: Weights = field(default_factory=dict)
    optimiser: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)

    def save(self, run: Run) -> None:
        tensors = {
            f"{group}/{name}": tensor
            for group in _GROUPS
            for name, tensor in getattr(self, group).items()
        }
        state = {name: asdict(getattr(self, name)) for name in ("budget", "position", "result")}
        run.save_tensors(CHECKPOINT, tensors, state | {"phase": self.phase})

    @classmethod
    def load(cls, run: Run) -> Self:
        tensors, state = run.load_tensors(CHECKPOINT)
        position = state["position"] | {"schedule": Schedule(**state["position"]["schedule"])}
        checkpoint = cls(
            Budget(**state["budget"]),
            Position(**position),
            msgspec.convert(state["result"], TrainingResult),
            state["phase"],
        )
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            getattr(checkpoint, group)[name] = tensor
        return checkpoint
