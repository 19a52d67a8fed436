"""Answers any number of queries into a file, in constant memory."""

from functools import partial
from itertools import chain

from linkwell_core.io.output.destination import Destination
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_core.system.progress import OnProgress
from linkwell_serving.bulk.answer_files import AnswerFormat, Chunk
from linkwell_serving.bulk.job import Answered, BulkResult, Tally, in_chunks, write_all
from linkwell_serving.bulk.queries import Queries, QueryRow
from linkwell_serving.bulk.spreading import Workers
from linkwell_serving.predictor import Checked, Predictor

_MAX_CHUNK_PREDICTIONS = 100_000
_MAX_CHUNK_QUERIES = 8192  # the more there are, the more of them share a relation


def write_predictions(
    workers: Workers,
    queries: Queries,
    options: PredictOptions,
    out: Destination,
    on_progress: OnProgress,
) -> BulkResult:
    """In input order. A bad query becomes an error entry."""
    vocabulary, checked = workers.predictor.vocabulary, workers.predictor.checked(options)
    out.check_fit(chain(vocabulary.entities.names, vocabulary.relations.names))
    layout = AnswerFormat(out.suffix, bool(vocabulary.entities.labels), options)
    most = _MAX_CHUNK_PREDICTIONS // checked.options.k
    most = max(1, min(most, workers.chunk_size if options.explain else _MAX_CHUNK_QUERIES))
    sizes = workers.chunk_sizes(queries.estimated_count, most)
    tally = Tally(on_progress, "predicting", "queries", queries.estimated_count)
    with layout.writer(out) as write:
        chunks = workers.map(partial(_answer, checked, layout), in_chunks(queries.rows, sizes))
        return write_all(chunks, write, tally)


def _answer(
    checked: Checked, layout: AnswerFormat, predictor: Predictor, rows: list[QueryRow]
) -> Answered:
    outcomes = iter(predictor.resolve_all([row.query for row in rows if not row.problem], checked))
    lookups, errors = list[Lookup](), list[str | None]()
    for row in rows:
        if row.problem:
            errors.append(row.problem)
        elif isinstance(outcome := next(outcomes), Lookup):
            lookups.append(outcome)
            errors.append(None)
        else:
            errors.append(f"line {row.line}: {outcome}")
    queries, entities = [row.query for row in rows], [lookup.entity for lookup in lookups]
    chunk = Chunk(queries, errors, entities, predictor.search(lookups))
    rendered = layout.render(chunk, predictor.vocabulary.entities)
    return Answered(rendered, len(rows), [*filter(None, errors)])
