"""Rates a file of facts, row for row, in constant memory."""

from functools import partial

import numpy as np
import pyarrow as pa

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.io.listed import read_rows
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.opening.rows import Row
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.output.destination import Destination
from linkwell_core.io.output.fact_files import FactFormat
from linkwell_core.ranking.triples import fact_probabilities
from linkwell_core.system.progress import OnProgress
from linkwell_serving.bulk.job import Answered, BulkResult, Tally, in_chunks, write_all
from linkwell_serving.bulk.spreading import Workers
from linkwell_serving.predictor import MAX_SUGGESTIONS, Predictor

_CHUNK_ROWS = 4096  # the facts of a chunk share their queries


def write_scores(
    workers: Workers,
    facts: Input,
    reading: ReadOptions,
    explain: bool,
    out: Destination,
    on_progress: OnProgress,
) -> BulkResult:
    """A bad row gets an error, and the rest go on."""
    predictor, suffix = workers.predictor, out.suffix
    predictor.require_probabilities()
    rows, count = read_rows(facts, reading, predictor.vocabulary, is_partial=False)
    work, layout = partial(_score, suffix, explain), FactFormat(predictor.vocabulary, suffix)
    tally = Tally(on_progress, "scoring", "facts", count)
    with layout.writer(out, work(predictor, []).rendered.schema) as write:
        chunks = in_chunks(rows, workers.chunk_sizes(count, _CHUNK_ROWS))
        return write_all(workers.map(work, chunks), write, tally)


def _score(suffix: str, explain: bool, predictor: Predictor, rows: list[Row]) -> Answered:
    facts, errors = np.full((len(rows), 3), UNKNOWN), list[str | None]()
    failed = 0
    for at, row in enumerate(rows):
        error = row.problem and f"line {row.line} {row.problem}"
        if not error:
            try:
                facts[at] = predictor.vocabulary.fact(*row.cells, suggest=failed < MAX_SUGGESTIONS)
            except InputError as unknown:
                error, failed = f"line {row.line}: {unknown}", failed + 1
        errors.append(error)
    is_bad, probabilities = facts[:, 0] == UNKNOWN, np.full(len(rows), np.nan, np.float32)
    with predictor.intact():
        probabilities[~is_bad] = fact_probabilities(predictor.ranker, facts[~is_bad])
    known = pa.array(predictor.knowledge.contains(facts.clip(0)), mask=is_bad)
    layout, rest = FactFormat(predictor.vocabulary, suffix), {}
    if explain:
        why = predictor.ranker.explainer.explain
        rest["evidence"] = layout.evidence([why(*f) if f[0] >= 0 else None for f in facts.tolist()])
    rest["error"] = layout.texts(errors)
    table = layout.table(facts, {"probability": probabilities, "known": known}, rest)
    for at, role in enumerate(Fact._fields):  # as they were given
        table = table.set_column(at, role, layout.texts([row.cells[at] for row in rows]))
    return Answered(table, len(rows), [*filter(None, errors)])
