"""Rates a file of facts, row for row, in constant memory."""

import logging
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.io.delimited import Row
from linkwell_core.io.fact_files import FactFormat
from linkwell_core.io.headers import read_table
from linkwell_core.io.records import Input, count_records
from linkwell_core.io.writing import choose_format
from linkwell_core.ranking.triples import fact_probabilities
from linkwell_core.system.progress import OnProgress
from linkwell_serving.bulk.job import Answered, BulkResult, Tally, in_chunks, write_all
from linkwell_serving.bulk.spreading import Workers
from linkwell_serving.predictor import MAX_SUGGESTIONS, Predictor

_CHUNK_ROWS = 4096  # the facts of a chunk share their queries

log = logging.getLogger(__name__)


def write_scores(
    workers: Workers,
    facts: Input,
    columns: str | None,
    explain: bool,
    out: Path,
    force: bool,
    on_progress: OnProgress,
) -> BulkResult:
    """A bad row gets an error, and the rest go on."""
    predictor, suffix = workers.predictor, choose_format(out, ())
    predictor.require_probabilities()
    table = read_table(facts, columns)
    for note in table.notes:
        log.warning("%s", note)
    if (first := next(table.rows, None)) is None:
        raise InputError(f"{facts} holds no facts")
    work, layout = partial(_score, suffix, explain), FactFormat(predictor.vocabulary, suffix)
    tally = Tally(on_progress, "scoring", "facts", count_records(facts))
    with layout.writer(out, force, work(predictor, []).rendered.schema) as write:
        chunks = in_chunks(chain([first], table.rows), _CHUNK_ROWS)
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
