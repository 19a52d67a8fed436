"""Writes the likeliest missing facts of the whole graph, best first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import counted
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.mirrors import Mirrors
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.io.output.destination import Destination
from linkwell_core.io.output.fact_files import FactFormat
from linkwell_core.io.output.loading import LOAD_FORMATS, LoadFormat, NTriples
from linkwell_core.ranking.options import SuggestOptions
from linkwell_core.ranking.suggestions import (
    LEVELS,
    Proposals,
    confirmed,
    missing_mirrors,
    once_each,
    open_queries,
    propose,
)
from linkwell_core.system.printing import Printable
from linkwell_core.system.progress import OnProgress
from linkwell_serving.bulk.job import Tally
from linkwell_serving.bulk.spreading import Workers
from linkwell_serving.predictor import Predictor

_SPARE = 4  # proposals for each that is wanted: the second query reorders them, and mirrors go
_SIFTED_FROM = 2**16
_CONFIRMED_AT_ONCE = 8  # proposals for each query that a chunk would hold


@dataclass(frozen=True, repr=False)
class SuggestResult(Printable):
    written: int
    # How many suggestions reach each of some probabilities, whether or not they were written.
    levels: dict[float, int]
    queries: int
    out: Path | None

    def lines(self) -> Iterator[str]:
        yield "probability  suggestions"
        for level, count in self.levels.items():
            yield f"{level:.1f} or more  {count:>11,}"
        yield ""
        yield f"Wrote {counted(self.written, 'suggestion')} to {self.out}, best first."
        if not self.written:
            yield "No missing fact looks that likely. --top N lists the best that there are."


def suggestions_into(
    out: str | PathLike[str] | None, force: bool, options: SuggestOptions
) -> Destination:
    """Refuses options that do not fit the file."""
    suffix = Path(out).suffix.lower() if out is not None else None
    if options.format is not None and options.format not in LOAD_FORMATS:
        raise InputError(
            f"--format must be one of {', '.join(LOAD_FORMATS)}, not {quoted(options.format)}"
        )
    kind = _load_format(suffix, options)
    if options.base and kind is not NTriples:
        raise InputError("--base is for N-Triples; give an --out that ends in .nt")
    if kind and suffix != kind.suffix:
        raise InputError(f"for --format {options.format}, give an --out that ends in {kind.suffix}")
    if kind and options.explain:
        raise InputError("a file to load has no place for evidence; leave out --explain")
    return Destination(out, force, kind.suffix if kind else None)


def write_suggestions(
    workers: Workers, options: SuggestOptions, out: Destination, on_progress: OnProgress
) -> SuggestResult:
    predictor = workers.predictor
    predictor.require_probabilities()
    knowledge, vocabulary = predictor.knowledge, predictor.vocabulary
    least = options.min_probability
    if least is None:
        least = 0 if options.top else LEVELS[-1]
    typed = knowledge.matching(options.types, ())
    relations = sorted({*map(vocabulary.relations.id, options.relations)}) or None
    known, loading = knowledge.base.links.facts(), None
    mirrors, queries = Mirrors.found_in(known), open_queries(knowledge, relations)
    if kind := _load_format(out.suffix, options):
        loading = kind(
            vocabulary, known[np.isin(known[:, 1], relations)] if relations else known, options.base
        )
    else:
        out.check_fit(chain(vocabulary.entities.names, vocabulary.relations.names))
    del known

    proposals = _proposed(workers, queries, typed, least, options.top, on_progress)
    best = _confirmed(workers, proposals, on_progress).best_first()
    best = best._replace(links=knowledge.as_facts(best.links))
    best = best.select(loading.can_hold(best.links)) if loading else best
    best = best.select(once_each(best.links, mirrors))
    levels = {level: int((best.probabilities >= level).sum()) for level in LEVELS}
    facts, probabilities, _ = best.select(best.probabilities >= least).select(slice(options.top))
    if loading:
        with out.file() as file:
            loading.write(file, *_with_mirrors(facts, probabilities, mirrors, knowledge, loading))
    else:
        render = partial(_render, out.suffix, options.explain, mirrors)
        tally = Tally(on_progress, "writing", "suggestions", len(facts))
        chunks = (
            (facts[own], probabilities[own]) for own in _parts(len(facts), workers.chunk_size)
        )
        with out.writer(render(predictor, (facts[:0], probabilities[:0])).schema) as write:
            for table in workers.map(render, chunks):
                write(table)
                tally.add(len(table))
    return SuggestResult(len(facts), levels, len(queries), out.path)


def _load_format(suffix: str | None, options: SuggestOptions) -> type[LoadFormat] | None:
    return LOAD_FORMATS.get(options.format or "", NTriples if suffix == NTriples.suffix else None)


def _with_mirrors(
    facts: Ids, probabilities: Floats, mirrors: Mirrors, knowledge: Knowledge, loading: LoadFormat
) -> tuple[Ids, Floats]:
    """A two-way fact is one suggestion, and two rows of a graph."""
    reverses = np.column_stack(
        [facts[:, 2], missing_mirrors(facts, mirrors, knowledge), facts[:, 0]]
    )
    has_reverse = (reverses[:, 1] != UNKNOWN) & (reverses != facts).any(axis=1)
    is_written = np.column_stack(
        [np.ones_like(has_reverse), has_reverse & loading.can_hold(reverses)]
    )
    return np.stack([facts, reverses], axis=1)[is_written], probabilities.repeat(
        is_written.sum(axis=1)
    )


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
        relations = missing_mirrors(facts, mirrors, predictor.knowledge)
        rest["mirror"] = layout.names(predictor.vocabulary.relations, relations)
    if explain:
        why = predictor.ranker.explainer.explain
        rest["evidence"] = layout.evidence([why(*fact) for fact in facts.tolist()])
    return layout.table(facts, {"probability": probabilities}, rest)
