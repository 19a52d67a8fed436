"""The training time that linkwell and PyKEEN's ConvE need for one validation MRR.

ConvE trains for a fixed time, and its best MRR is the target. linkwell's rate falls over its whole
time, so it trains afresh for longer and longer until it gets there. Nothing is re-ranked.
"""

import torch

from benchmarks.speed.conve import PykeenConvE, with_matrix_product
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.ranking.ranker import Ranker
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.fit.validation import Validator
from linkwell_training.models.building import build_examples, new_model
from linkwell_training.runs.settings import settings_for

MODELS = "acre-parallel", "complex"
SHARES = 1 / 30, 1 / 20, 1 / 14, 1 / 10, 1 / 7, 1 / 5, 1 / 3, 1 / 2, 1  # of ConvE's time
CHECKS = 6


def race(dataset: Dataset, seconds: float, device: torch.device) -> dict[str, list]:
    """Each one's seconds and MRRs."""
    validator = Validator(dataset)

    def measure(conve: PykeenConvE) -> float:
        evaluator = Evaluator(Ranker(conve, dataset.knowledge), dataset.joined("valid"))
        return Metrics.of(evaluator.model_ranks(validator.facts)).mrr

    with with_matrix_product():
        points = PykeenConvE(dataset, device).curve(seconds, CHECKS, measure)
    curves, target = {"PyKEEN ConvE, matrix product": points}, max(mrr for _, mrr in points)
    for name in MODELS:
        settings = settings_for(Shape.of(dataset), {"model": name})
        examples, points = build_examples(dataset, settings, ("train",)), []
        for share in SHARES:
            model = new_model(settings, dataset.vocabulary, examples).to(device)
            TrainingLoop.lasting(model, examples, settings, settings.epochs, share * seconds).run()
            points.append((share * seconds, validator.metrics(model).mrr))
            if points[-1][1] >= target:
                break
        curves[f"linkwell {name}"] = points
    return curves
