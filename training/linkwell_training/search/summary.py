"""How a search went, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from linkwell_core.graph.facts import counted
from linkwell_core.system.durations import format_duration
from linkwell_training.search.trial import Trial

if TYPE_CHECKING:
    from linkwell_training.search.searching import SearchResult

_BEST_SHOWN = 5


def trial_lines(result: "SearchResult") -> Iterator[str]:
    best_of_each: dict[int, Trial] = {}
    complete = [trial for trial in result.trials if trial.status == "complete"]
    for trial in complete:
        best_of_each.setdefault(trial.candidate, trial)
    summary = f"{counted(len(complete), 'trial')} of {counted(len(best_of_each), 'configuration')}"
    if failed := len(result.trials) - len(complete):
        summary += f", and {failed:,} that failed"
    yield (
        f"Ran {summary}. With the winner's training, that took {format_duration(result.seconds)}."
    )
    # The best few, and then the best of each family that is not among them.
    seen = set()
    yield ""
    yield "rank  validation MRR  trained  model and changes to its defaults"
    for rank, trial in enumerate(best_of_each.values(), 1):
        if rank <= _BEST_SHOWN or trial.settings.family not in seen:
            about = f"{trial.settings.model}: {result.descriptions[trial.number]}"
            trained = format_duration(trial.training_seconds)
            yield f"{rank:>4}  {trial.mrr:14.3f}  {trained:>7}  {about}"
        seen.add(trial.settings.family)
    yield ""
    scores = [trial.mrr for trial in best_of_each.values()]
    if scores != sorted(scores, reverse=True):
        yield "Some trials score well by luck, so a longer trial or a default wins a near tie."
    yield f"Every trial is in {result.leaderboard}, and plotted in {result.plot}."
    yield ""
    yield f"The winner, {result.winner.model}, was then trained in full."
