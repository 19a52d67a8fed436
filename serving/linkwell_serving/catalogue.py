"""Looks entities up: by text, by likeness, and by what is known of them."""

import re
import unicodedata
from functools import cached_property

import numpy as np
from rapidfuzz import fuzz, process

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, best_of
from linkwell_serving.types import Entity, EntityFacts, KnownAnswers

_MAX_KNOWN_ANSWERS = 20
_MIN_LIKENESS = 70  # of 100, for a text that holds the search only with a typo
_MAX_FUZZY_LENGTH = 200
_ACCENTS = re.compile("[\u0300-\u036f]")


class Catalogue:
    def __init__(self, scorer: Scorer, knowledge: Knowledge) -> None:
        self._scorer, self._known, self._vocabulary = scorer, knowledge, knowledge.vocabulary

    def find(self, text: str, k: int, allowed: Ids | None) -> list[Entity]:
        """Whole matches, then starts, starts of words, and other parts; with none, near misses.

        Among equals, the entity with the most facts comes first.
        """
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_NAME_LENGTH:
            raise InputError(f"the text to find must have 1 to {MAX_NAME_LENGTH:,} characters")
        (texts, owners), wanted = self._searchable, _plain(text.strip())
        grades = np.full(len(self._known.degrees), np.inf)
        places = [at for at, own in enumerate(texts) if wanted in own]
        np.minimum.at(grades, owners[places], [_grade(wanted, texts[at]) for at in places])
        if not places and len(wanted) <= _MAX_FUZZY_LENGTH:
            near = process.cdist([wanted], texts, scorer=fuzz.ratio, score_cutoff=_MIN_LIKENESS)[0]
            np.minimum.at(grades, owners[near > 0], -near[near > 0])
        found = np.flatnonzero(grades < np.inf)
        found = found if allowed is None else found[np.isin(found, allowed)]
        order = np.lexsort((found, -self._known.degrees[found], grades[found]))
        return [self._entity(at) for at in found[order[:k]].tolist()]

    def similar(self, entity: int, k: int, allowed: Ids | None) -> list[Entity]:
        """By the cosine of the vectors."""
        everyone = np.arange(self._known.entity_count)
        [[cosines]] = self._scorer.cosines(everyone[None], np.array([[entity]]))
        if allowed is not None:
            cosines[~np.isin(everyone, allowed)] = -np.inf
        cosines[entity] = -np.inf
        ids, values = (array[0].tolist() for array in best_of(cosines[None], k))
        pairs = zip(ids, values, strict=True)
        return [self._entity(at, value) for at, value in pairs if at != NO_ENTITY]

    def facts_of(self, entity: int) -> EntityFacts:
        relations = self._vocabulary.relations
        directed = np.arange(2 * len(relations))
        entities = np.full(len(directed), entity)
        counts, groups = self._known.answer_counts(entities, directed), []
        for at in np.flatnonzero(counts).tolist():
            answers = self._known.answers(entities[:1], directed[at : at + 1])[1]
            first = answers[
                np.argsort(-self._known.degrees[answers], kind="stable")[:_MAX_KNOWN_ANSWERS]
            ]
            is_head, relation = divmod(at, len(relations))
            about = relations.names[relation], relations.label(relation), ("tail", "head")[is_head]
            groups.append(KnownAnswers(*about, len(answers), [*map(self._entity, first.tolist())]))
        return EntityFacts(self._entity(entity), groups)

    def _entity(self, at: int, similarity: float | None = None) -> Entity:
        entities, types = self._vocabulary.entities, self._vocabulary.types
        kinds = [types.names.shown(kind) for kind in types.of(at)]
        return Entity(
            entities.names[at], entities.label(at), kinds, int(self._known.degrees[at]), similarity
        )

    @cached_property
    def _searchable(self) -> tuple[list[str], Ids]:
        texts, owners = self._vocabulary.entities.texts
        return [*map(_plain, texts)], np.array(owners)


def _plain(text: str) -> str:
    """Without case or accents."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def _grade(wanted: str, text: str) -> int:
    at = text.find(wanted)
    if at == 0:
        return int(len(text) > len(wanted))
    return 3 if text[at - 1].isalnum() else 2
