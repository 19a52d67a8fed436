"""How a training went, in the same sentences for the terminal and the report."""

from linkwell_core.graph.facts import counted
from linkwell_core.system.durations import format_duration
from linkwell_training.runs.results import RerankingResult, TrainingResult


def summary(result: TrainingResult) -> list[str]:
    ending = ", until validation stopped improving" if result.stopped_early else ""
    lines = [f"Trained for {_epochs(result.epochs)} in {format_duration(result.seconds)}{ending}."]
    if not result.evaluations:
        return [*lines, "No facts could be held out, so nothing was measured."]
    lines.append(_kept(result))
    if result.reranking:
        rules = counted(result.reranking.rules, "rule")
        lines.append(f"Evidence for answers comes from {rules}. {_use(result.reranking)}")
    return lines


def _kept(result: TrainingResult) -> str:
    epoch, mrr = result.best_epoch, result.valid_mrr
    if epoch is None or mrr is None:
        return "So few facts were held out that the figures below say little."
    which = "last weights" if epoch == result.epochs else f"weights after {_epochs(epoch)}"
    if not any((check.epoch, check.mrr) == (epoch, mrr) for check in result.history):
        which = "best trial's own weights"
    if "test" not in result.evaluations:
        return f"Kept the {which}."  # the one table is then of the validation facts
    return (
        f"Kept the {which}, with a validation MRR of {mrr:.3f}. Unlike the figures below, that "
        "is never re-ranked, and counts answers from the test facts as wrong."
    )


def _use(result: RerankingResult) -> str:
    if not result.fitting_facts:
        return "There are too few validation facts for re-ranking or probabilities."
    if result.after is None:
        return "Re-ranking is off, as asked."
    if result.is_on:
        return f"Re-ranking is on: it raised validation MRR by {result.gain:.3f}."
    return "Re-ranking is off: it gained no more than chance would."


def _epochs(epochs: float) -> str:
    return "1 epoch" if epochs == 1 else f"{round(epochs, 1 if epochs > 1 else 3):,g} epochs"
