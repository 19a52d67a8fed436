"""Measures a bundle through ONNX Runtime, on facts that it has not learnt from."""

import logging
from pathlib import Path

import numpy as np

from linkwell_core.errors import InputError
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.evaluation.results import Evaluation
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.parts import Beside
from linkwell_core.io.sources import read_source
from linkwell_serving.predictor import Predictor

log = logging.getLogger(__name__)


def evaluate_bundle(
    predictor: Predictor, data: Input, split: str | None, reading: ReadOptions
) -> Evaluation:
    """Measure on a file, or on a folder's `split` (by default test, or else valid)."""
    vocabulary = predictor.vocabulary
    source = read_source(data, reading, Beside(vocabulary, "measure"))
    source.report.log()
    splits = {name: vocabulary.encode(facts) for name, facts in source.splits.items()}
    if split or source.has_splits:
        if not source.has_splits:
            raise InputError(
                f"--split picks a file from a folder of splits, and {data} is not a folder of them"
            )
        split = split or ("test" if "test" in splits else "valid")
        if split not in splits:
            raise InputError(f"{data} has no {split} file")
        facts = splits[split]
    else:
        split, facts = Path(str(data)).name, splits["train"]

    if seen := int(predictor.knowledge.links.contains(facts).sum()):
        raise InputError(
            f"the model learnt from {seen:,} of the {len(facts):,} facts to measure in {data}, or "
            "was given them, which would flatter it; measure on others, or evaluate its run"
        )
    ranker = predictor.ranker
    if ranker.networks and (fitted := int(ranker.knowledge.contains(fully_known(facts)).sum())):
        log.warning(
            "measuring without re-ranking or probabilities, which were fitted on validation "
            "facts: %s of these are among them",
            f"{fitted:,}",
        )
        ranker = ranker.without(*ranker.networks)
    true = fully_known(np.concatenate([*splits.values()]))
    return Evaluator(ranker, true).evaluate(split, facts)
