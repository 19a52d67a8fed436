"""Prints results for people."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from linkwell.terminal import say
from linkwell_core.durations import format_duration
from linkwell_core.facts import counted

if TYPE_CHECKING:
    from linkwell_core.evaluation import Evaluation
    from linkwell_core.ranking import Metrics
    from linkwell_serving.answers import Prediction
    from linkwell_training.run import TrainingResult


def print_training(result: TrainingResult) -> None:
    summary = f"Trained {_epochs(result.epochs)} in {format_duration(result.seconds)}"
    if result.stopped_early:
        summary += ", until validation stopped improving"
    if not result.evaluations:
        say(f"{summary}. No facts were held out, so there are no metrics.")
        return
    if result.valid_mrr is None or result.best_epoch is None:
        say(f"{summary}. So few facts are held out that these metrics say little.")
    else:
        say(f"{summary}. Validation was best in epoch {math.ceil(result.best_epoch)}.")
    _print_metrics(
        {
            f"{split}, {counted(e.facts, 'fact')}": e.overall
            for split, e in result.evaluations.items()
        }
    )
    if result.finished_on_facts:
        say(f"After measuring, the model was finished on all {result.finished_on_facts:,} facts.")


def print_evaluation(evaluation: Evaluation) -> None:
    say(f"Filtered ranks of {counted(evaluation.facts, 'fact')} ({evaluation.split}).")
    if unknown := evaluation.facts_with_unknown_names:
        say(f"Counted as missed: {counted(unknown, 'fact')} with a name that is not in training.")
    _print_metrics({"model alone": evaluation.overall, "as served": evaluation.as_served})
    _print_metrics(evaluation.by_side, "by side")
    _print_metrics(evaluation.by_category, "by category")
    _print_metrics(evaluation.by_relation, "by relation")


def print_predictions(predictions: list[Prediction]) -> None:
    say("rank     score  entity")
    for rank, (entity, score) in enumerate(predictions, 1):
        say(f"{rank:>4}  {score:>8.3f}  {entity}")


def _epochs(epochs: float) -> str:
    return counted(int(epochs), "epoch") if epochs == int(epochs) else f"{epochs:.1f} epochs"


def _print_metrics(rows: dict[str, Metrics], title: str = "") -> None:
    # Names go last, so that long ones cannot push the numbers out of line.
    say()
    say(f"   MRR  Hits@1  Hits@3  Hits@10  queries  {title}".rstrip())
    for name, m in rows.items():
        hits = f"{m.hits_at_1:6.3f}  {m.hits_at_3:6.3f}  {m.hits_at_10:7.3f}"
        say(f"{m.mrr:6.3f}  {hits}  {m.queries:7,}  {name}")
