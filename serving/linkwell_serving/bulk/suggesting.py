"""Writes the likeliest missing facts of the whole graph, best first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.mirrors import Mirrors
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.io.output.fact_files import FactFormat
from linkwell_core.io.output.writing import choose_format
from linkwell_core.ranking.options import SuggestOptions
from linkwell_core.ranking.suggestions import (
    LEVELS,
    Proposals,
    confirmed,
    once_each,
    open_queries,
    propose,
)
from linkwell_core.system.progress import OnProgress
from linkwell_serving.bulk.job import Tally
from linkwell_serving.bulk.spreading import Workers
from linkwell_serving.predictor import Predictor

_SPARE = 4  # proposals for each that is wanted: the second query reorders them, and mirrors go
_SIFTED_FROM = 2**16
_CONFIRMED_AT_ONCE = 8  # proposals for each query that a chunk would hold


@dataclass(frozen=True)
class SuggestResult:
    written: int
    # How many suggestions reach each of some probabilities, whether or not they were written.
    levels: dict[float, int]
    queries: int


def write_suggestions(
    workers: Workers, options: SuggestOptions, out: Path, force: bool, on_progress: OnProgress
) -> SuggestResult:
    predictor, suffix = workers.predictor, choose_format(out, ())
    predictor.require_probabilities()
    knowledge, relations = predictor.knowledge, predictor.vocabulary.relations
    least = options.min_probability
    if least is None:
        least = 0 if options.top else LEVELS[-1]
    typed = knowledge.matching(options.types, ())
    queries = open_queries(knowledge, sorted({*map(relations.id, options.relations)}) or None)
    mirrors = Mirrors.found_in(knowledge.base.links.facts())
    render = partial(_render, suffix, options.explain, mirrors)
    layout, nothing = FactFormat(predictor.vocabulary, suffix), Proposals.joined([])

    with layout.writer(out, force, render(predictor, nothing[:2]).schema) as write:
        proposals = _proposed(workers, queries, typed, least, options.top, on_progress)
        best = _confirmed(workers, proposals, on_progress).best_first()
        best = best._replace(links=knowledge.as_facts(best.links))
        facts, probabilities, _ = best.select(once_each(best.links, mirrors))
        count = min(int((probabilities >= least).sum()), options.top or len(facts))
        tally = Tally(on_progress, "writing", "suggestions", count)
        chunks = ((facts[own], probabilities[own]) for own in _parts(count, workers.chunk_size))
        for table in workers.map(render, chunks):
            write(table)
            tally.add(len(table))
    levels = {level: int((probabilities >= level).sum()) for level in LEVELS}
    return SuggestResult(count, levels, len(queries))


def _proposed(
    workers: Workers,
    queries: Ids,
    typed: Ids | None,
    least: float,
    top: int | None,
    on_progress: OnProgress,
) -> Proposals:
    """Memory follows what may be written or counted, however many queries there are."""
    tally, parts = Tally(on_progress, "asking", "queries", len(queries)), list[Proposals]()
    chunks = [queries[own] for own in _parts(len(queries), workers.chunk_size)]
    held, sift_at = 0, _SIFTED_FROM
    work = partial(_propose, min(least, LEVELS[-1]))
    for chunk, found in zip(chunks, workers.map(work, chunks), strict=True):
        if typed is not None:
            found = found.select(np.flatnonzero(np.isin(found.links[:, ::2], typed).any(axis=1)))
        parts.append(found)
        held += len(found.links)
        if top and held > sift_at:
            parts = [Proposals.joined(parts).best(_SPARE * top)]
            held = len(parts[0].links)
            sift_at = 2 * held + _SIFTED_FROM
        tally.add(len(chunk))
    return Proposals.joined(parts).best(_SPARE * top) if top else Proposals.joined(parts)


def _confirmed(workers: Workers, proposals: Proposals, on_progress: OnProgress) -> Proposals:
    _, relations, answers = proposals.links.T
    proposals = proposals.select(np.lexsort((relations, answers)))  # by their other query
    tally, parts = Tally(on_progress, "confirming", "facts", len(answers)), []
    chunks = map(proposals.select, _parts(len(answers), _CONFIRMED_AT_ONCE * workers.chunk_size))
    for found in workers.map(_confirm, chunks):
        parts.append(found)
        tally.add(len(found.links))
    return Proposals.joined(parts)


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(at * size, min(count, (at + 1) * size)) for at in range(math.ceil(count / size)))


def _propose(least: float, predictor: Predictor, queries: Ids) -> Proposals:
    with predictor.intact():
        return propose(predictor.ranker, queries, least)


def _confirm(predictor: Predictor, proposals: Proposals) -> Proposals:
    with predictor.intact():
        return confirmed(predictor.ranker, proposals)


def _render(
    suffix: str, explain: bool, mirrors: Mirrors, predictor: Predictor, chunk: tuple[Ids, Floats]
) -> pa.Table:
    (facts, probabilities), layout, rest = chunk, FactFormat(predictor.vocabulary, suffix), {}
    if len(mirrors.relations):
        owners, reverses = mirrors.of(facts)
        is_missing, relations = (
            ~predictor.knowledge.contains(reverses),
            np.full(len(facts), UNKNOWN),
        )
        relations[owners[is_missing]] = reverses[is_missing, 1]
        rest["mirror"] = layout.names(predictor.vocabulary.relations, relations)
    if explain:
        why = predictor.ranker.explainer.explain
        rest["evidence"] = layout.evidence([why(*fact) for fact in facts.tolist()])
    return layout.table(facts, {"probability": probabilities}, rest)
