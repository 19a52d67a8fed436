"""An alignment from files to files: reads the graphs and pairs, and writes the matches."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import torch

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError
from linkwell_core.evaluation.metrics import Metrics, metric_lines
from linkwell_core.evaluation.results import MEASURES
from linkwell_core.graph.facts import counted
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.output.writing import escape_tsv_breaks, table_writer
from linkwell_core.io.pairs import read_pairs
from linkwell_core.system.durations import format_duration
from linkwell_core.system.files import FolderKind, check_not_input, new_folder
from linkwell_core.system.printing import Printable
from linkwell_training.alignment.aligner import Aligned, Aligner
from linkwell_training.alignment.graphs import MIN_SEEDS_TO_HIDE, Seeds, Side, Sides, unpaired
from linkwell_training.alignment.joint_cell import alignment_settings
from linkwell_training.runs.job import Job
from linkwell_training.runs.options import AlignOptions
from linkwell_training.runs.settings import SETTINGS_FILE, write_settings_file
from linkwell_training.runs.values import checked
from linkwell_training.search.cells import Strategy

DEFAULT_TIME_LIMIT = 10 * 60
_EXIT_SECONDS = 1.5
LIKELY = 0.5
_SUMMARY = "alignment.json"
_FILES = ("matches.tsv", "matches.csv", _SUMMARY, SETTINGS_FILE)
_ALIGNMENT = FolderKind("alignment", _FILES, [_SUMMARY], b'"cell_trials"')
_IN_WORDS = {
    "propagation": "propagation (matching neighbours)",
    "cell": "the cell (learnt vectors)",
    "both": "propagation with the cell",
}
_CELLS_SHOWN = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class AlignmentResult(Printable):
    matches: Path
    method: str  # propagation, cell or both
    count: int
    likely: int  # matches that are more likely right than wrong
    seconds: float
    checks: dict[str, Metrics]  # each method's, on seed pairs that it was not shown
    cell_trials: list[tuple[str, float]]  # each searched cell with its Hits@1, best first
    reference: Metrics | None
    reference_before_balancing: Metrics | None

    def lines(self) -> Iterator[str]:
        if self.cell_trials:
            yield (
                f"Tried {counted(len(self.cell_trials), 'cell')} briefly, on held-out seed pairs."
            )
            yield ""
            yield "Hits@1  cell"
            for cell, hits_at_1 in self.cell_trials[:_CELLS_SHOWN]:
                yield f"{hits_at_1:6.3f}  {cell}"
            yield ""
        yield f"Aligned by {_IN_WORDS[self.method]} in {format_duration(self.seconds)}."
        if self.checks:
            yield MEASURES
            checks = {_IN_WORDS[method]: metrics for method, metrics in self.checks.items()}
            yield from metric_lines(checks, "each method, on held-out seed pairs")
        if self.reference and self.reference_before_balancing:
            rows = {
                "the matches written": self.reference,
                "before entities compete for partners": self.reference_before_balancing,
            }
            yield from metric_lines(rows, "on the reference pairs")
        yield ""
        yield (
            f"Wrote a match for {self.count:,} left entities to {self.matches}; "
            f"{self.likely:,} score 0.5 or more, and so are likely right."
        )


def align(
    job: Job, graphs: tuple[Input, Input], known: Input, asked: AlignOptions
) -> AlignmentResult:
    """Its folder is no run, and appears whole or not at all, so the job is never opened."""
    _check_options(job, asked)
    check_not_input(job.out, *graphs, known, asked.reference)
    with new_folder(job.out, _ALIGNMENT, asked.force) as scratch, job.sharing_cores():
        rng = np.random.default_rng(alignment_settings(job.chosen).seed)
        left, right = (Side.read(graph, asked, rng) for graph in graphs)
        seeds = _read_seeds(known, (left, right), asked, rng)
        return _align_into(scratch, job, (left, right), seeds, asked)


def _align_into(
    scratch: Path, job: Job, sides: Sides, seeds: Seeds, asked: AlignOptions
) -> AlignmentResult:
    reference = (
        _read_reference(asked.reference, sides, seeds.all, asked.encoding)
        if asked.reference
        else None
    )
    facts = sum(len(side.facts) for side in sides)
    settings = alignment_settings(job.chosen, facts, is_alone=asked.method == "cell")
    limit = settings.time_limit or DEFAULT_TIME_LIMIT
    clock = job.clock.limited_to(limit - _EXIT_SECONDS)
    aligner = Aligner(sides, seeds, settings, job.device, clock, job.on_progress, asked.strategy)
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        aligned = aligner.align(asked.method)
        table = _table_of(aligned, sides)
        matching, trials = aligned.matching, sorted(aligner.cell_trials, key=lambda t: -t.hits_at_1)
        result = AlignmentResult(
            matches=job.out / _write_matches(scratch, table),
            method=aligned.method,
            count=len(table),
            likely=int((table["score"].to_numpy() >= LIKELY).sum()),
            seconds=clock.used,
            checks=aligner.checks,
            cell_trials=[(str(trial.draw.cell), trial.hits_at_1) for trial in trials],
            reference=None if reference is None else matching.metrics(reference),
            reference_before_balancing=(
                None if reference is None else matching.metrics(reference, balanced=False)
            ),
        )
        summary = asdict(result) | {"matches": result.matches.name}
        (scratch / _SUMMARY).write_text(json.dumps(summary, indent=2, ensure_ascii=False), "utf-8")
        write_settings_file(scratch / SETTINGS_FILE, aligner.settings)
    if result.seconds > limit:
        log.warning("the time limit was too short even to load the graphs and compare them once")
    return result


def _check_options(job: Job, asked: AlignOptions) -> None:
    checked("method", asked.method, Literal["auto", "propagation", "cell"])
    if checked("strategy", asked.strategy, Strategy | None) and asked.method == "propagation":
        raise InputError("--strategy searches for a cell, and --method propagation uses none")
    if job.chosen.get("model", "interstellar") != "interstellar":
        raise InputError(f"alignment trains an Interstellar cell, not {job.chosen['model']!r}")


def _read_pairs(path: Input, sides: Sides, encoding: str | None) -> Ids:
    pairs = read_pairs(path, sides[0].names, sides[1].names, encoding)
    for note in pairs.notes:
        log.warning("%s", note)
    return pairs.ids


def _read_seeds(path: Input, sides: Sides, asked: AlignOptions, rng: np.random.Generator) -> Seeds:
    seeds = Seeds.split(fully_known(_read_pairs(path, sides, asked.encoding)), rng)
    count = len(seeds.all)
    for side, free in zip(sides, unpaired(sides, seeds.all), strict=True):
        if not len(free):
            raise InputError(
                f"every entity of {side.source} is in a seed pair, so none is left to match"
            )
    if count < MIN_SEEDS_TO_HIDE:
        if asked.strategy:
            needed = f"comparing cells needs {MIN_SEEDS_TO_HIDE} seed pairs"
            raise InputError(f"{needed}, and {path} has {count}")
        log.warning("with under %d seed pairs, scores are not calibrated", MIN_SEEDS_TO_HIDE)
    log.info(
        "Entities: %s left, %s right. Facts: %s left, %s right. Seed pairs: %s.",
        *(f"{n:,}" for n in (*map(len, sides), *(len(side.facts) for side in sides), count)),
    )
    return seeds


def _read_reference(path: Input, sides: Sides, seeds: Ids, encoding: str | None) -> Ids:
    """A pair with an unknown name stays, as a miss."""
    pairs, partners = _read_pairs(path, sides, encoding), dict(seeds.tolist())
    is_seed = np.array([partners.get(left) == right for left, right in pairs.tolist()])
    if not len(fully_known(pairs[~is_seed])):
        raise InputError(f"every usable pair in {path} is also a seed, so it can measure nothing")
    if is_seed.any():
        log.warning("%s: left out %s also among the seeds", path, counted(is_seed.sum(), "pair"))
    unseen: Ids = pairs[~is_seed]
    return unseen


def _table_of(aligned: Aligned, sides: Sides) -> pa.Table:
    matching = aligned.matching
    left, right = (pa.array(side.names.names) for side in sides)
    columns = {
        "left": left.take(matching.left),
        "right": right.take(matching.best()),
        "score": aligned.confidence.of(matching).round(4),
    }
    return pa.table(columns).sort_by([("score", "descending"), ("left", "ascending")])


def _write_matches(folder: Path, table: pa.Table) -> str:
    """Returns the file's name."""
    names = "".join(table["left"].to_pylist() + table["right"].to_pylist())
    suffix = ".tsv" if escape_tsv_breaks(names) == names else ".csv"
    if suffix == ".csv":
        log.warning("a name holds a tab or a line break, so the matches are written as CSV")
    path = folder / f"matches{suffix}"
    with path.open("wb") as file, table_writer(file, suffix, table.schema) as write:
        write(table)
    return path.name
