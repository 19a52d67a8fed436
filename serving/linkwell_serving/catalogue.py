"""Looks entities up: by text, by likeness, and by what is known of them."""

from itertools import pairwise

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import InputError
from linkwell_core.graph import spelling
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH
from linkwell_core.ranking.filters import are_allowed, masks_of
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.top_k import NO_ENTITY, best_of
from linkwell_core.side.text import Text, as_vectors
from linkwell_serving.types import Entity, EntityFacts, KnownAnswers

_MIN_LIKENESS = 70  # of 100, for a text that holds the search only with a typo
_MIN_COSINE = 0.4  # for a match by meaning


class Catalogue:
    def __init__(self, ranker: Ranker) -> None:
        self._scorer, self._known, self._is_there = ranker.scorer, ranker.knowledge, ranker.is_there
        self._vocabulary, self._text = ranker.knowledge.vocabulary, ranker.side.text

    def find(self, text: str, k: int, allowed: Ids | None) -> list[Entity]:
        """By spelling, and then by meaning. Among equals, the one with the most facts is first."""
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_NAME_LENGTH:
            raise InputError(f"the text to find must have 1 to {MAX_NAME_LENGTH:,} characters")
        ranks, spellings = self._known.all_degrees, self._vocabulary.entities.spellings
        if allowed is not None or self._known.changed_links:
            ranks = np.where(self._passing(allowed), ranks, -1)
        found = spelling.matching(spellings, text.strip(), k, ranks).tolist()
        if not found:
            near = spelling.nearest(spellings, text.strip(), k, ranks)
            found = [at for at, likeness in near.items() if likeness >= _MIN_LIKENESS]
        if self._text and len(found) < k:
            found = [*dict.fromkeys(found + _by_meaning(self._text, text, k, ranks))][:k]
        return self._entities(np.array(found, np.int64))

    def similar(self, entity: int, k: int, allowed: Ids | None) -> list[Entity]:
        """By the cosine of the vectors."""
        passing = self._passing(allowed)
        passing[entity] = False
        ids, cosines = self._scorer.most_similar(entity, k, passing)
        found = zip(self._entities(ids[ids != NO_ENTITY]), cosines.tolist(), strict=False)
        return [own._replace(similarity=cosine) for own, cosine in found]

    def facts_of(self, entity: int, k: int, only: int | None, allowed: Ids | None) -> EntityFacts:
        relations, groups = self._vocabulary.relations, []
        directed = np.arange(2 * len(relations))[only :: 1 if only is None else len(relations)]
        rows, answers = self._known.answers(np.full(len(directed), entity), directed)
        [passes] = are_allowed(answers[None], [allowed])
        firsts, answers = rows[passes].searchsorted(np.arange(len(directed) + 1)), answers[passes]
        for at, (start, end) in zip(directed.tolist(), pairwise(firsts.tolist()), strict=True):
            if start < end or only is not None:
                own = answers[start:end]
                best = self._entities(own[_highest(self._known.all_degrees[own], k)])
                is_head, at = divmod(at, len(relations))
                about = relations.names[at], relations.label(at), ("tail", "head")[is_head]
                groups.append(KnownAnswers(*about, len(own), best))
        return EntityFacts(self._entities(np.array([entity]))[0], groups)

    def _passing(self, allowed: Ids | None) -> Mask:
        [passing] = masks_of([allowed], self._known.entity_count)
        new = np.arange(len(self._vocabulary.entities.learnt), len(passing))
        passing[new] &= self._is_there(new)
        found: Mask = passing
        return found

    def _entities(self, ids: Ids) -> list[Entity]:
        names, types = self._vocabulary.entities, self._vocabulary.types
        kinds = (types.of(at) if types.members else () for at in ids.tolist())
        return [
            Entity(names.names[at], names.label(at), [*map(types.names.shown, own)], facts)
            for at, own, facts in zip(
                ids.tolist(), kinds, self._known.all_degrees[ids].tolist(), strict=True
            )
        ]


def _by_meaning(text: Text, wanted: str, k: int, ranks: Ids) -> list[int]:
    vector = as_vectors(text.encoder([wanted.encode(errors="replace").decode()]))
    cosines = text.cosines(vector, np.arange(len(ranks))[None])
    [ids], _ = best_of(np.where((cosines < _MIN_COSINE) | (ranks < 0), -np.inf, cosines), k)
    return [at for at in ids.tolist() if at != NO_ENTITY]


def _highest(values: Ids, k: int) -> Ids:
    """Their places; of equals, the first."""
    return np.sort(-values << 32 | np.arange(len(values)))[:k] & 2**32 - 1
