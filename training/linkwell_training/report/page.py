"""Writes a run's report: one HTML file that loads nothing and runs no script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from linkwell_core.ranking.rankings import in_digits
from linkwell_core.system.files import write_bytes
from linkwell_training.report.summary import afterwards, summary
from linkwell_training.report.verdict import questions, verdict, weakest
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.storage import REPORT, Run

_MAX_QUESTIONS = 600
_WIDTH, _HEIGHT = 260, 160  # of a chart's plotting area


@dataclass(frozen=True)
class Chart:
    """Points in pixels, and each axis's ticks as a position and a text."""

    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, xs: Sequence[float], ys: Sequence[float], top: float | None = None) -> Self:
        """Both axes start at 0, and end at `top` or just past their largest value."""
        right, top = top or _round_above(max(xs)), top or _round_above(max(ys))
        pairs = zip(xs, ys, strict=True)
        points = [
            (round(_WIDTH * x / right, 1), round(_HEIGHT * (1 - y / top), 1)) for x, y in pairs
        ]
        shares = 0, 0.5, 1
        return cls(
            points,
            [(_WIDTH * share, f"{right * share:.3g}") for share in shares],
            [(_HEIGHT * (1 - share), f"{top * share:.3g}") for share in shares],
        )


def _round_above(value: float) -> float:
    unit = 10 ** math.floor(math.log10(value)) if value > 0 else 1
    return float(next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value))


def _breakable(name: str) -> Markup:
    """A long path goes on to the next line at a slash, not within a word."""
    return Markup("<wbr>/").join(name.split("/"))


def write_report(run: Run, result: TrainingResult) -> None:
    dataset, evaluation, charts = run.dataset, result.main_evaluation, {}
    if history := result.history:
        epochs = [check.epoch for check in history]
        charts["mrr"] = Chart.of(epochs, [check.mrr for check in history])
        charts["loss"] = Chart.of(epochs, [check.loss for check in history])
    details = evaluation.details if evaluation else None
    if details and (bins := details.calibration):
        charts["calibration"] = Chart.of([b.predicted for b in bins], [b.right for b in bins], 1)
    relations = dataset.vocabulary.relations
    asked = questions(evaluation, relations) if evaluation else []
    pages = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    pages.filters |= {
        "count": "{:,}".format,
        "share": "{:.3f}".format,
        "chance": in_digits,
        "breakable": _breakable,
        "percent": "{:.0%}".format,
    }
    template = pages.get_template("report.html")
    text = template.render(
        name=run.name,
        settings=run.settings,
        dataset=dataset,
        is_update=run.lineage is not None,  # which may have dropped its notes
        target=None if dataset.target is None else relations.shown(dataset.target),
        result=result,
        summary=summary(result),
        evaluation=evaluation,
        details=details,
        verdict=[*verdict(result)],
        afterwards=[*afterwards(result)],
        weakest=weakest(asked, evaluation) if evaluation else [],
        questions=asked[:_MAX_QUESTIONS],
        more_questions=len(asked[_MAX_QUESTIONS:]),
        charts=charts,
    )
    write_bytes(run.path / REPORT, text.encode(errors="backslashreplace"))
