"""What a run's figures come to, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from linkwell_core.evaluation.results import Comparison, Evaluation
from linkwell_core.graph.vocabulary import Names
from linkwell_training.data.dataset import chance_difference
from linkwell_training.runs.results import TrainingResult

_WEAK_BELOW, _STRONG_FROM = 0.3, 0.7  # in Hits@10
_MIN_QUERIES, _MAX_WEAKEST = 10, 8
_MIN_SUGGESTIONS, _LIKELY = 10, 0.5


class Question(NamedTuple):
    """A relation, asked about from one side."""

    text: str
    figures: Comparison


def verdict(result: TrainingResult) -> Iterator[str]:
    """The first sentence is the verdict itself."""
    if (evaluation := result.main_evaluation) is None:
        yield "Nothing is known of how good this model is, since no facts could be held out."
        return
    served, details = evaluation.as_served, evaluation.details
    name, best = "giving the most frequent answers", details.baseline
    if details.neighbours and details.neighbours.mrr > best.mrr:
        name, best = "counting shared neighbours", details.neighbours
    if served.mrr <= best.mrr + chance_difference(evaluation.facts):
        yield f"Do not rely on this model: it is no better than {name}."
    elif served.hits_at_10 < _WEAK_BELOW:
        yield "This model has learnt something, but it misses most answers."
    elif served.hits_at_10 < _STRONG_FROM:
        yield "This model gives useful shortlists, which someone should check."
    else:
        yield "This model usually has the right answer on its shortlist."
    yield (
        f"Asked for facts that it had not seen, it put the right answer first "
        f"{served.hits_at_1:.0%} of the time, and in the top ten {served.hits_at_10:.0%}. The "
        f"better of two baselines, {name}, manages {best.hits_at_1:.0%} and "
        f"{best.hits_at_10:.0%}."
    )
    likely = [own for own in details.calibration if own.predicted >= _LIKELY]
    if (count := sum(own.answers for own in likely)) >= _MIN_SUGGESTIONS:
        right = sum(own.answers * own.right for own in likely) / count
        yield f"Of its suggestions rated {_LIKELY} or more, {right:.0%} were held-out facts."
    if result.warnings:
        yield (
            "But see the warning below."
            if len(result.warnings) == 1
            else "But see the warnings below."
        )


def questions(evaluation: Evaluation, relations: Names) -> list[Question]:
    """The most asked first."""
    found = []
    for side, rows in evaluation.details.by_side_and_relation.items():
        for name, figures in rows.items():
            shown = relations.shown(relations.ids[name]) if name in relations.ids else name
            found.append(Question(f"{shown} → ?" if side == "tail" else f"? → {shown}", figures))
    return sorted(found, key=lambda own: (-own.figures.served.queries, own.text.strip("?→ ")))


def weakest(asked: list[Question], evaluation: Evaluation) -> list[Question]:
    """Those below the whole, and asked often enough to tell. The weakest is first."""
    least = max(_MIN_QUERIES, evaluation.facts // 500)
    enough = [own for own in asked if own.figures.served.queries >= least]
    enough.sort(key=lambda own: own.figures.served.mrr)
    return [
        own for own in enough[:_MAX_WEAKEST] if own.figures.served.mrr < evaluation.as_served.mrr
    ]
