"""How a training went, in the same sentences for the terminal and the report."""

from collections.abc import Iterator

from linkwell_core.graph.facts import counted
from linkwell_core.system.durations import format_duration
from linkwell_training.runs.results import JoiningResult, RerankingResult, TrainingResult


def in_full(result: TrainingResult) -> Iterator[str]:
    yield from summary(result)
    if evaluation := result.main_evaluation:
        yield from ("", *evaluation.answer_lines(), "")
    yield from afterwards(result)
    yield from (f"Warning: {warning}" for warning in result.warnings)


def afterwards(result: TrainingResult) -> Iterator[str]:
    if result.finished_on_facts:
        yield (
            "After measuring, the model also learnt the facts that linkwell had held out: "
            f"{result.finished_on_facts:,} in all."
        )


def summary(result: TrainingResult) -> list[str]:
    ending = ", until validation stopped improving" if result.stopped_early else ""
    if result.ran_out_of_time:
        ending = ", until time ran out; a longer --time-limit may give a better model"
    lines = [f"Trained for {_epochs(result.epochs)} in {format_duration(result.seconds)}{ending}."]
    if not result.evaluations:
        return [*lines, "No facts could be held out, so nothing was measured."]
    lines.append(_kept(result))
    lines += map(_joining, result.joining.values())
    if result.reranking:
        rules = counted(result.reranking.rules, "rule")
        lines.append(f"Evidence for answers comes from {rules}. {_use(result.reranking)}")
        lines += _side_information(result.reranking)
    return lines


def _joining(found: JoiningResult) -> str:
    trained = f"{found.model} for {_epochs(found.epochs)}"
    if not found.cost:  # an update's, which was not judged again
        return f"Also trained {trained}."
    worth = f"{found.gain:z.3f} to that MRR, for {found.cost:.0%} more work in a query"
    if found.is_joined:
        return f"Also trained {trained}, and joined it: it adds {worth}."
    return f"Also trained {trained}, and left it out: it would add {worth}."


def _side_information(result: RerankingResult) -> Iterator[str]:
    if result.attributes and result.is_on:
        yield f"It compares these attributes: {'; '.join(result.attributes)}."
    if text := result.text:
        mrrs = f"{text.without_text.mrr:.3f} without it, and {text.with_text.mrr:.3f} with it"
        yield (
            f"Text is {'on, also in the figures below' if text.is_on else 'off'}: on validation "
            f"facts, the re-ranked MRR was {mrrs}."
        )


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
