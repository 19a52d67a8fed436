"""What a bundle holds, and the checks that its parts fit each other."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from msgspec import Meta

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.journal.marks import Mark
from linkwell_core.newcomers.placing import Placer
from linkwell_core.ranking.network import RERANKED_DEPTH, Layout
from linkwell_core.rules.rules import Rules
from linkwell_core.side.information import NOTHING_BESIDE, SideInformation


@dataclass(frozen=True)
class Probes:
    """Queries [B] with the trained model's best entities and scores [B, K], nothing filtered."""

    entities: Ids
    relations: Ids
    answers: Ids
    scores: Floats

    def fit(self, entity_count: int, relation_count: int) -> bool:
        ranges = (
            (self.entities, entity_count),
            (self.relations, 2 * relation_count),
            (self.answers, entity_count),
        )
        return (
            self.answers.ndim == 2
            and self.answers.size > 0
            and self.answers.shape == self.scores.shape
            and self.entities.shape == self.relations.shape == self.answers.shape[:1]
            and all(_are_ids(ids, count) for ids, count in ranges)
        )


@dataclass(frozen=True)
class Lists:
    """An inverted file: each entity's list [E], and the rows [L, D] by which queries rank lists."""

    members: Ids
    centroids: Floats
    strays: Floats  # [D, D]: a query q with q·strays·q > 0 scans the whole table instead

    def fit(self, table: Floats) -> bool:
        return (
            self.centroids.dtype == self.strays.dtype == np.float32
            and self.strays.shape == 2 * table.shape[1:]
            and (self.members.shape, self.centroids.shape[1:]) == (table.shape[:1], table.shape[1:])
            and _are_ids(self.members, len(self.centroids))
        )


@dataclass(frozen=True)
class Narrowing:
    """Maps [D, d] to a narrower space, in which scores keep nearly the same order."""

    of_rows: Floats
    of_queries: Floats

    def fit(self, table: Floats) -> bool:
        maps = self.of_rows, self.of_queries
        return all(
            own.dtype == np.float32 and own.shape == (table.shape[1], *maps[0].shape[-1:])
            for own in maps
        ) and bool(maps[0].size)


@dataclass(frozen=True)
class Approximation:
    """The approximations that export found harmless, and what they cost together."""

    int8_encoder: bool
    probes: int  # the lists that a query searches; 0 scans the whole table
    queries: int
    recall_at_10: float
    mrr_loss: float
    tight_scan: bool = False
    table_unit: Annotated[float, Meta(ge=0)] = 0.0  # of the table in 16 bits; 0 if there is none
    narrow_width: int = 0  # of the narrower table that a query scans first; 0 if there is none
    # How many of a query's best come from that table, or from the lists.
    depth: Annotated[int, Meta(ge=1, le=4096)] = RERANKED_DEPTH


@dataclass(frozen=True)
class Contents:
    """A bundle but for its ONNX files, which are for ONNX Runtime to read."""

    model: str
    vocabulary: Vocabulary
    table: Floats  # [E, D]
    embedding_width: int  # the table's leading columns that are the first model's vector
    learnt_facts: Ids  # [N, 3]
    other_known_facts: Ids
    retracted_facts: Ids
    probes: Probes
    metrics: dict[str, float]
    rules: Rules | None = None
    networks: dict[str, Layout] = field(default_factory=dict)
    placer: Placer | None = None
    journal: Mark | None = None  # how far the model has learnt from one
    side: SideInformation = NOTHING_BESIDE

    def knowledge(self) -> Knowledge:
        base = Knowledge.of(self.vocabulary, self.learnt_facts)
        return base.overlaid(self.other_known_facts, self.retracted_facts)

    def misfit(self) -> str | None:
        """Checksums vouch for each file, but not that compiled code can follow its ids."""
        entities, relations = len(self.vocabulary.entities), len(self.vocabulary.relations)
        table, counts = self.table, np.array([entities, relations, entities])
        if table.dtype != np.float32 or table.ndim != 2 or len(table) != entities:
            return "its table does not hold a row for each entity"
        if self.embedding_width not in range(table.shape[1] + 1):
            return "its table is narrower than its vectors"
        facts = self.learnt_facts, self.other_known_facts, self.retracted_facts
        if not all(_are_ids(ids, counts) for ids in facts):
            return "a fact has an id that belongs to no name"
        if not all(_are_ids(ids, entities) for ids in self.vocabulary.types.members):
            return "a type has an id that belongs to no name"
        if not self.probes.fit(entities, relations):
            return "its probes do not fit the names"
        if self.placer and not self.placer.fit(table, relations):
            return "its map for new entities does not fit the table"
        if not self.side.fit(entities):
            return "its text or attributes do not fit the names"
        if self.rules is None:
            return "it has networks but no rules" if self.networks else None
        return None if self.rules.fit(relations) else "a rule has an id that belongs to no relation"


def _are_ids(ids: Ids, counts: int | Ids) -> bool:
    return ids.dtype == np.int64 and not ((ids < 0) | (ids >= counts)).any()
