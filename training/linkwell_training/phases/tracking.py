"""What the phases of a run share: its clock and checkpoint, and stepping a model between saves."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import torch

from linkwell_core.errors import ModelError
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import Progress
from linkwell_training.data.batches import Examples
from linkwell_training.fit.loop import Position, TrainingLoop
from linkwell_training.fit.warm_start import WarmStart
from linkwell_training.models.building import build_examples, model_from, new_model
from linkwell_training.models.joined import AnyModel, by_member
from linkwell_training.models.model import Model, Weights
from linkwell_training.runs.budget import FINAL_SHARE
from linkwell_training.runs.checkpoint import Checkpoint, Phase
from linkwell_training.runs.job import Job
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import VALIDATED, Run

_CHECKPOINT_SECONDS = 60
_MAX_SAVING_SHARE = 0.03  # a large model is saved less often
_EXTRA_VISITS = 1  # to a new fact, in each epoch of an update


class BestTrial(NamedTuple):
    """A search's weights for the same model, kept unless this training beats them."""

    weights: Weights
    epochs: float
    mrr: float = -math.inf  # on this run's validation facts


def starting_model(run: Run, member: int, start: WarmStart | None) -> tuple[Model, Examples]:
    """On the CPU, with its examples of the training facts."""
    settings = run.settings.of_member(member)
    examples = build_examples(run.dataset, settings, ("train",))
    model = new_model(settings, run.dataset.vocabulary, examples)
    if start:
        model.load_state_dict(by_member(start.weights)[member][0])
        examples.favour(start.unseen, _EXTRA_VISITS)
    return model, examples


@dataclass
class Tracker:
    job: Job
    run: Run
    clock: Clock
    state: Checkpoint
    first: Model
    start: WarmStart | None
    shortfalls: list[str]  # which grows as they happen
    best_trial: BestTrial | None = None
    has_stopped: bool = (
        False  # between two steps, and saved; a second Ctrl-C does not wait for that
    )
    _until_saving: Clock = field(default_factory=lambda: Clock(_CHECKPOINT_SECONDS))

    @property
    def task(self) -> str:
        if self.state.phase is Phase.JOINING:
            return f"training {self.settings_of(self.state.member).model} too"
        return "training" if self.state.phase is Phase.TRAINING else "training on all facts"

    @property
    def first_seconds(self) -> float:
        """That the first model trained for."""
        result, start = self.state.result, self.state.position.schedule.start
        return max((result.history[-1].seconds if result.history else result.seconds) - start, 1e-9)

    def settings_of(self, member: int) -> Settings:
        """An update lowers the rate and the epochs of a further model as it has the first's."""
        settings = self.run.settings.of_member(member)
        if self.start and member:
            rate, epochs = settings.learning_rate / self.start.new_rate, self.run.settings.epochs
            return settings.updated({"learning_rate": rate, "epochs": epochs})
        return settings

    def validated(self) -> AnyModel:
        """A lone model is not copied again, since a large one takes much memory."""
        if len(by_member(self.state.best)) == 1:
            self.first.load_state_dict(self.state.best)
            return self.first
        model = model_from(self.state.best, self.run.settings, self.run.dataset.vocabulary)
        return copy.deepcopy(model).to(self.job.device)

    def loop(self, model: Model, examples: Examples, position: Position) -> TrainingLoop:
        """Of the state's member, from where the checkpoint left it, if it did."""
        state, settings = self.state, self.settings_of(self.state.member)
        loop = TrainingLoop(model, examples, settings, position, self.job.group, self.clock)
        if state.weights:
            model.load_state_dict(state.weights)
            loop.optimiser.load_state(state.optimiser)
            state.weights, state.optimiser = {}, {}
        if start := self.start:
            for name, table in model.named_parameters():
                if name in start.new_rows:
                    loop.optimiser.hasten(table, start.new_rows[name], start.new_rate)
        loop.broadcast_state()
        return loop

    def step_to_end(self, loop: TrainingLoop, on_step: Callable[[], None] = lambda: None) -> None:
        """Saves now and then. If asked to stop, it saves and raises KeyboardInterrupt."""
        while not loop.is_over:
            if not loop.step():
                self.diverge(math.floor(loop.epochs) + 1)
            on_step()
            self.show(loop)
            is_stopping = self.job.stop_requested.is_set()
            if is_stopping or self._until_saving.left <= 0:
                self.check_finite(loop)
                if self.state.phase is Phase.TRAINING:
                    self.note(epochs=loop.epochs)
                self.save(loop)
            if is_stopping:
                self.has_stopped = True
                raise KeyboardInterrupt
        self.check_finite(loop)

    def show(self, loop: TrainingLoop) -> None:
        done, spent = loop.progress, self.clock.used - loop.position.schedule.start
        total, detail = spent / max(done, 1e-9), f"epoch {math.ceil(loop.epochs)}"
        if self.state.phase is Phase.TRAINING:
            total *= 1 + FINAL_SHARE * self.run.dataset.has_final_training
            if (mrr := self.state.result.valid_mrr) is not None:
                detail += f", validation MRR {mrr:.3f}"
        self.job.on_progress(Progress(self.task, done, total - spent, detail))

    def report_or_stop(self, progress: Progress) -> None:
        """For work that has no loop to save."""
        self.job.on_progress(progress)
        if self.job.stop_requested.is_set():
            self.save()
            raise KeyboardInterrupt

    def note(self, **changes: Any) -> None:
        shortfalls = [*dict.fromkeys([*self.state.result.shortfalls, *self.shortfalls])]
        self.state.result = replace(self.state.result, shortfalls=shortfalls, **changes)

    def save(self, loop: TrainingLoop | None = None) -> None:
        self.note(seconds=self.clock.used)
        state = self.state
        if loop:
            weights = {name: tensor.cpu() for name, tensor in loop.model.state_dict().items()}
            state = replace(state, weights=weights, optimiser=loop.optimiser.state())
        state.save(self.run)
        self.publish(state.best, state.result)
        took = self.clock.used - state.result.seconds
        self._until_saving = Clock(max(_CHECKPOINT_SECONDS, took / _MAX_SAVING_SHARE))

    def publish(self, weights: Weights, result: TrainingResult) -> None:
        """For export, should the run go no further."""
        weights, result = self.or_best_trial(weights, result)
        if weights:
            self.run.save_tensors(VALIDATED, weights)
        else:  # an interrupt may have left weights before the first validation
            stored = self.run.result()
            result = replace(result, best_epoch=stored.best_epoch, valid_mrr=stored.valid_mrr)
        self.run.save_result(result)

    def or_best_trial(
        self, weights: Weights, result: TrainingResult
    ) -> tuple[Weights, TrainingResult]:
        if (trial := self.best_trial) and trial.mrr > (result.valid_mrr or -1):
            return trial.weights, replace(result, best_epoch=trial.epochs, valid_mrr=trial.mrr)
        return weights, result

    def check_finite(self, loop: TrainingLoop) -> None:
        extremes = (torch.stack(tensor.aminmax()) for tensor in loop.model.state_dict().values())
        if not all(pair.isfinite().all() for pair in extremes):
            self.diverge(math.ceil(loop.epochs))

    def diverge(self, epoch: int) -> NoReturn:
        if self.state.phase is Phase.JOINING:
            raise ModelError(f"it diverged in epoch {epoch}")
        self.note(status="diverged", seconds=self.clock.used)
        self.publish(self.state.best, self.state.result)
        best_epoch = self.run.result().best_epoch
        kept = (
            f"the weights of epoch {math.ceil(best_epoch)} are kept for export"
            if best_epoch
            else "no earlier weights had passed validation"
        )
        raise ModelError(
            f"{self.task} diverged in epoch {epoch}: the loss or the weights are no longer "
            f"finite, and {kept}. Train again with a learning_rate below "
            f"{self.run.settings.learning_rate:g} in a --config file"
        )
