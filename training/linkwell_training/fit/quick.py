"""A model that is needed only for a moment, to judge facts that were hidden from it."""

import math
from collections.abc import Callable

import torch

from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.hardware import check_memory, outline, training_on
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.building import build_examples, new_model
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.runs.settings import settings_for

_MIN_EPOCHS = 4


def quick_scorer(
    dataset: Dataset,
    width: int,
    epoch_share: float,
    device: torch.device,
    seed: int,
    clock: Clock,
    on_progress: Callable[[float], None],
) -> TorchScorer:
    """ComplEx, which learns the fastest. Only a dense graph gains more from width than steps."""
    shape = Shape.of(dataset)
    narrow = {} if shape.is_dense else {"complex": {"width": width}}
    settings = settings_for(shape, {"model": "complex", "seed": seed}, narrow)
    check_memory(settings, outline(settings, dataset.vocabulary), device)
    epochs = max(_MIN_EPOCHS, math.ceil(epoch_share * (settings.epochs or 1)))
    with training_on(device, settings):
        examples = build_examples(dataset, settings, ("train",))
        model = new_model(settings, dataset.vocabulary, examples).to(device)
        loop = TrainingLoop.lasting(model, examples, settings, epochs, max(0.1, clock.left))
        loop.run(on_step=lambda: on_progress(loop.progress))
    return TorchScorer(model.eval())
