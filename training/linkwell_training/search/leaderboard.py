"""What a search shows of its trials: a table, a plot, and the winner's settings."""

import io
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure

from linkwell_core.system.files import write_bytes
from linkwell_training.models.families import FAMILIES
from linkwell_training.runs.results import Validation
from linkwell_training.runs.settings import Settings
from linkwell_training.search.trial import Trial

_COLUMNS = ("trial", "kind", "rung", "status", "mrr", "hits_at_1", "epochs", "seconds", "ended_at")
_NOT_A_CHOICE = ("model", "seed", "time_limit", "epochs", "patience", "tolerance")


def describe(settings: Settings, defaults: Settings) -> str:
    """A cell's equations, and the settings that differ from `defaults`."""
    usual = defaults.flat()
    changes = [
        f"{name.rpartition('.')[2]}={_as_written(value)}"
        for name, value in settings.flat().items()
        if value != usual[name] and name not in _NOT_A_CHOICE and ".cell." not in name
    ]
    text = " ".join(changes) or "defaults"
    return f"{settings.interstellar.cell}; {text}" if settings.model == "interstellar" else text


def write_leaderboard(path: Path, trials: Sequence[Trial], descriptions: dict[int, str]) -> None:
    lines = ["\t".join([*_COLUMNS, "model", "settings", "error"])]
    for t in trials:
        scores = [f"{t.mrr:.4f}", f"{t.hits_at_1:.4f}"] if t.status == "complete" else ["", ""]
        times = [f"{value:.1f}" for value in (t.epochs, t.seconds, t.ended_at)]
        about = [t.settings.model, descriptions[t.number], " ".join(t.error.split())]
        lines.append(
            "\t".join([str(t.number), t.kind, str(t.rung + 1), t.status, *scores, *times, *about])
        )
    write_bytes(path, "\n".join([*lines, ""]).encode())


def write_plot(
    path: Path, trials: Sequence[Trial], winner: Sequence[Validation], begun: float
) -> None:
    """`trials` are complete and in order. The winner's training began at `begun`."""
    end = max([begun, *(begun + check.seconds for check in winner)])
    unit, size = ("minutes", 60) if end >= 180 else ("seconds", 1)
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for family in FAMILIES:
        if own := [trial for trial in trials if trial.settings.family == family]:
            points = [t.ended_at / size for t in own], [t.mrr for t in own]
            axes.scatter(
                *points, s=18, color=family.colour, label=f"{family.label} trial", zorder=3
            )
    if trials:
        best = list(accumulate((trial.mrr for trial in trials), max))
        times = [trial.ended_at / size for trial in trials]
        axes.step([*times, begun / size], [*best, best[-1]], "k", where="post", label="Best so far")
    if winner:
        curve = [(begun + c.seconds) / size for c in winner], [c.mrr for c in winner]
        axes.plot(*curve, color="#cc79a7", label="The winner's full training")
    axes.set(xlabel=f"Time ({unit})", ylabel="Validation MRR, before re-ranking", xlim=(0, None))
    axes.grid(alpha=0.3)
    if trials or winner:
        axes.legend(loc="lower right")
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120)
    write_bytes(path, image.getvalue())


def _as_written(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return str(value).lower()
