"""Tries a bundle's approximations on its own queries, and keeps those that cost next to nothing."""

import copy
import math
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle.contents import Approximation, Lists, Narrowing
from linkwell_core.bundle.storage import FAST_ENCODER, SHORT_TABLE, add_approximation, write_table
from linkwell_core.errors import ModelError
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.network import RERANKED_DEPTH
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_export.approximate.clustering import ROW_COST, cluster, planned
from linkwell_export.approximate.narrowing import Directions
from linkwell_export.approximate.quantising import write_quantised
from linkwell_serving.backends.inverted import InvertedFile
from linkwell_serving.backends.runtime import HAS_FAISS
from linkwell_serving.backends.scorer import OnnxScorer
from linkwell_serving.predictor import Predictor

MIN_RECALL, MAX_MRR_LOSS = 0.99, 0.002
INDEXED_FROM = 80_000  # entities; below this the scan is as fast
_TIGHTENED_FROM = 2**20  # values in the table; below this there is little to gain
_SHORTENED_FROM = 2**27  # bytes
_MIN_FACTS, _MAX_FACTS = 100, 2000
_MAX_EXCLUSIONS = 10**8  # over all the queries; a graph of hubs is tried on fewer
_PROBE_GROWTH = 1.4
_USUAL_QUERIES = 20_000
_NARROWED_FROM = 2**21  # values in the table
_NARROW_WIDTHS, _MOST_OF_THE_WIDTH = (128, 192, 256, 384, 512), 0.6
_K = 10


class Cost(NamedTuple):
    """The worse of the model's own order and the re-ranked one, against exact answers."""

    recall: float
    mrr_loss: float

    @property
    def is_harmless(self) -> bool:
        return self.recall >= MIN_RECALL and self.mrr_loss < MAX_MRR_LOSS

    def __str__(self) -> str:
        loss = max(0, self.mrr_loss)
        return f"it keeps {self.recall:.1%} of the exact top 10, and loses {loss:.4f} of MRR"


class Outcome(NamedTuple):
    model_version: str
    approximation: Approximation | None
    findings: list[str]


def approximate(exact: Predictor, learnt: Ids, held_out: Ids) -> Outcome:
    """Adds to the bundle that `exact` has loaded. Each is tried together with those before it."""
    folder, table = exact.bundle.path, exact.bundle.contents.table
    facts = held_out if len(held_out) >= _MIN_FACTS else learnt
    has_products, is_large = write_quantised(folder), HAS_FAISS and len(table) >= INDEXED_FROM
    trial, is_tight, is_coded = _Trial(exact, facts), False, False
    lists, narrowing, unit = None, None, 0.0
    if len(facts) >= _MIN_FACTS:
        if table.nbytes >= _SHORTENED_FROM:
            unit = _try_short_table(trial, table, folder)
        if table.size >= _TIGHTENED_FROM:
            (tight := copy.copy(trial.scorer)).use_tight_scan()
            is_tight = trial.keeps(tight, trial.cost(tight), "A tight 8-bit scan")
        if is_large:
            lists = _try_lists(trial, table, _usual_queries(trial.scorer, exact.knowledge, learnt))
        if has_products:
            (coded := copy.copy(trial.scorer)).use_encoder(folder / FAST_ENCODER, is_coded=True)
            if _would_load(coded):
                is_coded = trial.keeps(coded, trial.cost(coded), "The 8-bit encoder")
            else:
                trial.findings.append("The 8-bit encoder is off: it moves the scores too far.")
        if not is_large and table.size >= _NARROWED_FROM:
            usual = _usual_queries(trial.scorer, exact.knowledge, learnt)
            narrowing = _try_narrowing(trial, table, usual)
    if not is_coded:
        (folder / FAST_ENCODER).unlink(missing_ok=True)
    if trial.kept is None:
        return Outcome(exact.bundle.model_version, None, trial.findings)
    shortlist = trial.scorer.shortlist
    approximation = Approximation(
        is_coded,
        shortlist.probes if isinstance(shortlist, InvertedFile) else 0,
        len(trial.queries),
        *trial.kept,
        tight_scan=is_tight,
        table_unit=unit,
        narrow_width=narrowing.of_rows.shape[1] if narrowing else 0,
        depth=trial.depth,
    )
    version = add_approximation(folder, approximation, lists or narrowing)
    return Outcome(version, approximation, trial.findings)


def _would_load(scorer: OnnxScorer) -> bool:
    try:
        scorer.replay_probes()
    except ModelError:
        return False
    return True


def _try_short_table(trial: "_Trial", table: Floats, folder: Path) -> float:
    """Gives its unit, or 0 if it is off."""
    unit = 2.0 ** math.ceil(math.log2(max(table.max(), -table.min(), 1e-20) / (2**15 - 1)))
    values, scorer = np.empty(table.shape, np.int16), copy.copy(trial.scorer)
    for start, rows in Table(table).parts():
        values[start : start + len(rows)] = np.rint(rows / unit)
    scorer.use_table(Table(values, unit))
    if not trial.keeps(scorer, trial.cost(scorer), "The table in 16 bits"):
        return 0.0
    write_table(folder / SHORT_TABLE, values)
    return unit


def _usual_queries(scorer: OnnxScorer, knowledge: Knowledge, facts: Ids) -> Floats:
    drawn = facts[np.random.default_rng(1).integers(len(facts), size=_USUAL_QUERIES // 2)]
    usual = with_reciprocals(drawn, knowledge.relation_count)
    return scorer.encode(*usual[:, :2].T.copy())


def _try_narrowing(trial: "_Trial", table: Floats, usual: Floats) -> Narrowing | None:
    """The narrowest that does no harm, of those that would gain anything."""
    scorer = copy.copy(trial.scorer)
    if not (
        widths := [own for own in _NARROW_WIDTHS if own <= _MOST_OF_THE_WIDTH * table.shape[1]]
    ):
        return None
    directions = Directions(table, usual)
    for width in widths:
        scorer.use_narrowing(narrowing := directions.narrowing(width), trial.depth)
        if (cost := trial.cost(scorer)).is_harmless:
            break
    what = f"A first scan of {width} columns in place of {table.shape[1]:,}"
    if cost.is_harmless and not _would_load(scorer):
        trial.findings.append(f"{what} is off: it misses one of a probe's best.")
        return None
    return narrowing if trial.keeps(scorer, cost, what) else None


def _try_lists(trial: "_Trial", table: Floats, usual: Floats) -> Lists | None:
    """With the fewest probes that do no harm, or else with the most that would gain anything."""
    scorer, clusters = copy.copy(trial.scorer), cluster(table, usual)
    vectors = scorer.encode(*trial.queries[:, :2].T.copy())
    lists, probes = planned(table, *clusters, vectors, trial.expected[0][:, :_K])
    # With too few rows to fill its top k, a query would fall back on the scan.
    least = math.ceil(4 * trial.depth * len(lists.centroids) / len(table))
    most = math.ceil(len(lists.centroids) / ROW_COST)
    inverted = scorer.use_lists(lists, min(max(probes, least), most), trial.depth)
    while not (cost := trial.cost(scorer)).is_harmless and inverted.probes < most:
        inverted.probes = min(most, math.ceil(_PROBE_GROWTH * inverted.probes))
    what = (
        f"An inverted file that searches {inverted.probes} of {len(lists.centroids):,} lists, and "
        f"leaves {inverted.is_stray(vectors).mean():.0%} of queries to the scan,"
    )
    return lists if trial.keeps(scorer, cost, what) else None


class _Trial:
    """Holds the scorer with the approximations that have been kept so far."""

    def __init__(self, exact: Predictor, facts: Ids) -> None:
        self.scorer = self._exact = exact.scorer
        self.depth = exact.ranker.depth if exact.ranker.reranks else RERANKED_DEPTH
        self.kept: Cost | None = None
        self.findings: list[str] = []
        self._evaluator = Evaluator(exact.ranker, facts[:0])
        facts = facts[np.random.default_rng(0).permutation(len(facts))[:_MAX_FACTS]]
        entities, relations, _ = self._evaluator.queries_of(facts).T
        exclusions = exact.knowledge.answer_counts(entities, relations).reshape(2, -1).sum(axis=0)
        count = max(_MIN_FACTS, exclusions.cumsum().searchsorted(_MAX_EXCLUSIONS))
        self.queries = self._evaluator.queries_of(facts[:count])

    @cached_property
    def expected(self) -> list[Ids]:
        return self._orders(self._exact)

    def keeps(self, scorer: OnnxScorer, cost: Cost, what: str) -> bool:
        self.findings.append(f"{what} is {'on' if cost.is_harmless else 'off'}: {cost}.")
        if cost.is_harmless:
            self.scorer, self.kept = scorer, cost
        return cost.is_harmless

    def cost(self, scorer: OnnxScorer) -> Cost:
        answers, recalls, losses = self.queries[:, 2:], [], []
        for expected, found in zip(self.expected, self._orders(scorer), strict=True):
            wanted = expected[:, :_K, None]
            is_found = (wanted == found[:, None, :_K]).any(axis=2)[wanted[..., 0] != NO_ENTITY]
            recalls.append(is_found.mean() if len(is_found) else 1.0)
            gains = (answers == expected).astype(np.int64) - (answers == found)
            losses.append((gains / np.arange(1, gains.shape[1] + 1)).sum(axis=1).mean())
        return Cost(float(min(recalls)), float(max(losses)))

    def _orders(self, scorer: OnnxScorer) -> list[Ids]:
        """Each query's best, in the model's order and then re-ranked. Its answer is eligible."""
        ranker, batches = self._evaluator.ranker.having(scorer), []
        for asked in self._evaluator.questions(self.queries):
            top = ranker.top_k(asked.entities, asked.relations, asked.excluded, self.depth)
            batches.append([top.ids, ranker.reorder(top)[0].ids] if ranker.reranks else [top.ids])
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
