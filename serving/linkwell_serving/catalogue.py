"""Looks entities up: by text, by likeness, and by what is known of them."""

import re
import unicodedata
from weakref import WeakKeyDictionary

import numpy as np
from rapidfuzz import fuzz, process

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import InputError
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH, Names
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, best_of
from linkwell_serving.types import Entity, EntityFacts, KnownAnswers

_MAX_KNOWN_ANSWERS = 20
_MIN_LIKENESS = 70  # of 100, for a text that holds the search only with a typo
_MAX_FUZZY_LENGTH = 200
_ACCENTS = re.compile("[\u0300-\u036f]")

_plain_texts: WeakKeyDictionary[Names, tuple[list[str], Ids]] = WeakKeyDictionary()


class Catalogue:
    def __init__(self, scorer: Scorer, knowledge: Knowledge) -> None:
        self._scorer, self._known, self._vocabulary = scorer, knowledge, knowledge.vocabulary

    def find(self, text: str, k: int, allowed: Ids | None) -> list[Entity]:
        """Whole matches, then starts, starts of words, and other parts; with none, near misses.

        Among equals, the entity with the most facts comes first.
        """
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_NAME_LENGTH:
            raise InputError(f"the text to find must have 1 to {MAX_NAME_LENGTH:,} characters")
        (texts, owners), wanted = _searchable(self._vocabulary.entities), _plain(text.strip())
        grades = np.full(self._known.entity_count, np.inf)
        places = [at for at, own in enumerate(texts) if wanted in own]
        np.minimum.at(grades, owners[places], [_grade(wanted, texts[at]) for at in places])
        if not places and len(wanted) <= _MAX_FUZZY_LENGTH:
            near = process.cdist([wanted], texts, scorer=fuzz.ratio, score_cutoff=_MIN_LIKENESS)[0]
            np.minimum.at(grades, owners[near > 0], -near[near > 0])
        found = np.flatnonzero(grades < np.inf)
        found = found if allowed is None else found[np.isin(found, allowed)]
        found = found[~self._has_gone(found)]
        order = np.lexsort((found, -self._known.degrees(found), grades[found]))
        return [self._entity(at) for at in found[order[:k]].tolist()]

    def similar(self, entity: int, k: int, allowed: Ids | None) -> list[Entity]:
        """By the cosine of the vectors."""
        everyone = np.arange(self._known.entity_count)
        [[cosines]] = self._scorer.cosines(everyone[None], np.array([[entity]]))
        if allowed is not None:
            cosines[~np.isin(everyone, allowed)] = -np.inf
        cosines[entity] = cosines[self._has_gone(everyone)] = -np.inf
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
                np.argsort(-self._known.degrees(answers), kind="stable")[:_MAX_KNOWN_ANSWERS]
            ]
            is_head, relation = divmod(at, len(relations))
            about = relations.names[relation], relations.label(relation), ("tail", "head")[is_head]
            groups.append(KnownAnswers(*about, len(answers), [*map(self._entity, first.tolist())]))
        return EntityFacts(self._entity(entity), groups)

    def _entity(self, at: int, similarity: float | None = None) -> Entity:
        entities, types = self._vocabulary.entities, self._vocabulary.types
        kinds = [types.names.shown(kind) for kind in types.of(at)]
        facts = int(self._known.degrees(np.array([at]))[0])
        return Entity(entities.names[at], entities.label(at), kinds, facts, similarity)

    def _has_gone(self, entities: Ids) -> Mask:
        """A new entity is there only while it has a fact."""
        is_gone = self._known.is_new[entities]
        is_gone[is_gone] = self._known.degrees(entities[is_gone]) == 0
        return is_gone


def _searchable(entities: Names) -> tuple[list[str], Ids]:
    """Every name and label without case or accents, and whose each is."""
    if (learnt := entities.learnt) not in _plain_texts:
        _plain_texts[learnt] = [*map(_plain, learnt.texts[0])], np.array(learnt.texts[1])
    (texts, owners), added = _plain_texts[learnt], range(len(learnt), len(entities))
    if not added:
        return texts, owners
    return texts + [_plain(entities.names[at]) for at in added], np.append(owners, added)


def _plain(text: str) -> str:
    """Without case or accents."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def _grade(wanted: str, text: str) -> int:
    at = text.find(wanted)
    if at == 0:
        return int(len(text) > len(wanted))
    return 3 if text[at - 1].isalnum() else 2
