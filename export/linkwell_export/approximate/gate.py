"""Tries a bundle's shortcuts on its own queries, and keeps those that cost next to nothing."""

import copy
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.bundle import storage as bundle
from linkwell_core.errors import ModelError
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.adjacency import Graph, with_reciprocals
from linkwell_core.ranking.top_k import NO_ENTITY, Shortlist
from linkwell_core.reranking.inputs import POOL_DEPTH
from linkwell_core.system.devices import usable_cores
from linkwell_export.approximate.clustering import ROW_COST, cluster, planned
from linkwell_export.approximate.quantising import write_quantised
from linkwell_serving.backends.encoder import Encoder
from linkwell_serving.backends.inverted import InvertedFile
from linkwell_serving.backends.scorer import Index
from linkwell_serving.predictor import INT8_TOLERANCE, Predictor

MIN_RECALL, MAX_MRR_LOSS = 0.99, 0.002
INDEXED_FROM = 80_000  # entities; below this the exact scan is as fast
_MIN_FACTS, _MAX_FACTS = 100, 2000
_PROBE_GROWTH = 1.4
_STEERING_QUERIES = 20_000
_K = 10


class Cost(NamedTuple):
    """The worse of the model's own order and the re-ranked one, against exact answers."""

    recall: float
    mrr_loss: float

    @property
    def is_harmless(self) -> bool:
        return self.recall >= MIN_RECALL and self.mrr_loss < MAX_MRR_LOSS

    def __str__(self) -> str:
        return f"recall@10 {self.recall:.4f}, MRR loss {self.mrr_loss:.4f}"


class Shortcuts(NamedTuple):
    model_version: str
    approximation: bundle.Approximation | None
    findings: list[str]


def approximate(exact: Predictor, held_out: Ids) -> Shortcuts:
    """Adds to the bundle that `exact` has loaded. The index comes first, since it gains most."""
    folder, contents = exact.bundle.path, exact.bundle.contents
    is_large, has_products = len(contents.table) >= INDEXED_FROM, write_quantised(folder)
    facts = held_out if len(held_out) >= _MIN_FACTS else contents.learnt_facts
    findings, index, lists, kept, is_coded = [], exact.index, None, None, False
    if (is_large or has_products) and len(facts) >= _MIN_FACTS:
        trial = _Trial(exact, facts[np.random.default_rng(0).permutation(len(facts))[:_MAX_FACTS]])
        if is_large:
            tuned, lists, cost, what = _tuned(trial, exact)
            findings.append(_finding(what, cost))
            index, lists, kept = (tuned, lists, cost) if cost.is_harmless else (index, None, None)
        if has_products and not _would_load(fast := _fast_encoder(folder), exact):
            findings.append("The 8-bit encoder is off: it moves the scores too far.")
        elif has_products:
            cost = trial.cost(fast, index)
            findings.append(_finding("The 8-bit encoder" + " with it" * bool(lists), cost))
            is_coded, kept = cost.is_harmless, cost if cost.is_harmless else kept
    if not is_coded:
        (folder / bundle.FAST_ENCODER).unlink(missing_ok=True)
    if kept is None:
        return Shortcuts(exact.bundle.model_version, None, findings)
    probes = index.inverted.probes if index.inverted else 0
    approximation = bundle.Approximation(is_coded, probes, len(trial.queries), *kept)
    return Shortcuts(
        bundle.add_approximation(folder, approximation, lists), approximation, findings
    )


def _finding(what: str, cost: Cost) -> str:
    return f"{what} is {'on' if cost.is_harmless else 'off'}: {cost}."


def _fast_encoder(folder: Path) -> Encoder:
    return Encoder(folder / bundle.FAST_ENCODER, "cpu", usable_cores())


def _would_load(encoder: Encoder, exact: Predictor) -> bool:
    try:
        exact.replay_probes_with(encoder, INT8_TOLERANCE)
    except ModelError:
        return False
    return True


def _steering_queries(exact: Predictor) -> tuple[Ids, Ids]:
    facts = exact.bundle.contents.learnt_facts
    drawn = facts[np.random.default_rng(1).integers(len(facts), size=_STEERING_QUERIES // 2)]
    entities, relations, _ = with_reciprocals(drawn, exact.known.relation_count).T.copy()
    return entities, relations


def _tuned(trial: "_Trial", exact: Predictor) -> tuple[Index, bundle.Lists, Cost, str]:
    """With the fewest probes that do no harm, or else with the most that would gain anything."""
    index, vectors = copy.copy(exact.index), exact.encoder(*trial.queries[:, :2].T.copy())
    clusters = cluster(index.table, exact.encoder(*_steering_queries(exact)))
    lists, probes = planned(index.table, *clusters, vectors, trial.expected[0][:, :_K])
    # With too few rows to fill a shortlist, a query would fall back on the exact scan.
    least = math.ceil(4 * POOL_DEPTH * len(lists.centroids) / len(index.table))
    most = math.ceil(len(lists.centroids) / ROW_COST)
    probes = min(max(probes, least), most)
    index.inverted = inverted = InvertedFile(index.table, lists, probes, usable_cores())
    while not (cost := trial.cost(exact.encoder, index)).is_harmless and inverted.probes < most:
        inverted.probes = min(most, math.ceil(_PROBE_GROWTH * inverted.probes))
    what = (
        f"An inverted file that searches {inverted.probes} of {len(lists.centroids):,} lists, and "
        f"leaves {inverted.is_stray(vectors).mean():.0%} of queries to the scan,"
    )
    return index, lists, cost, what


class _Trial:
    def __init__(self, exact: Predictor, facts: Ids) -> None:
        self._exact, self.queries = exact, with_reciprocals(facts, exact.known.relation_count)
        retracted = Graph(exact.bundle.contents.retracted_facts, exact.known.relation_count)
        self._evaluator = Evaluator(exact.vocabulary, exact.known, exact.known, retracted)
        self._judges = [judge for judge in exact.judges if judge.reranks]
        self.expected = self._orders(exact.encoder, exact.index)

    def cost(self, encoder: Encoder, index: Index) -> Cost:
        answers, recalls, losses = self.queries[:, 2:], [], []
        for expected, found in zip(self.expected, self._orders(encoder, index), strict=True):
            wanted = expected[:, :_K, None]
            is_found = (wanted == found[:, None, :_K]).any(axis=2)[wanted[..., 0] != NO_ENTITY]
            recalls.append(is_found.mean() if len(is_found) else 1.0)
            gains = (answers == expected).astype(np.int64) - (answers == found)
            losses.append((gains / np.arange(1, gains.shape[1] + 1)).sum(axis=1).mean())
        return Cost(float(min(recalls)), float(max(losses)))

    def _orders(self, encoder: Encoder, index: Index) -> list[Ids]:
        """Each query's best, in the model's order and then re-ranked. Its answer is eligible."""
        batches = []
        for batch in self._exact.known.batches(self.queries[:, 0], self.queries[:, 1], POOL_DEPTH):
            entities, relations, answers = self.queries[batch].T.copy()
            excluded = self._evaluator.excluded(entities, relations, answers)
            vectors = encoder(entities, relations)
            found = index.search(vectors, POOL_DEPTH, excluded)
            shortlist = Shortlist(entities, relations, excluded, vectors, *found)
            batches.append([found[0], *(judge.pool(shortlist).ids for judge in self._judges)])
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
