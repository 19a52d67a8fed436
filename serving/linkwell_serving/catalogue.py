"""Looks entities up: by text, by likeness, and by what is known of them."""

import re
import unicodedata
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH, Names
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.top_k import NO_ENTITY, best_of
from linkwell_core.side.text import as_vectors
from linkwell_core.side.words import WORD
from linkwell_serving.types import Entity, EntityFacts, KnownAnswers

_MAX_KNOWN_ANSWERS = 20
_MIN_LIKENESS = 70  # of 100, for a text that holds the search only with a typo
_MAX_FUZZY_LENGTH = 200
_MIN_COSINE, _MEANING = 0.4, 10  # a match by meaning is graded from there down
_ACCENTS = re.compile("[\u0300-\u036f]")

_plain_texts: WeakKeyDictionary[Names, tuple[list[str], Ids]] = WeakKeyDictionary()


class Catalogue:
    def __init__(self, ranker: Ranker) -> None:
        self._scorer, self._known, self._is_there = ranker.scorer, ranker.knowledge, ranker.is_there
        self._vocabulary, self._text = ranker.knowledge.vocabulary, ranker.side.text

    def find(self, text: str, k: int, allowed: Ids | None) -> list[Entity]:
        """By spelling, and then by meaning. Among equals, the one with the most facts is first."""
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_NAME_LENGTH:
            raise InputError(f"the text to find must have 1 to {MAX_NAME_LENGTH:,} characters")
        grades = self._grades(_plain(text.strip()))
        if self._text and len(self._passing(grades, allowed)) < k:
            vector = as_vectors(self._text.encoder([text.encode(errors="replace").decode()]))
            [cosines] = self._text.cosines(vector, np.arange(len(grades))[None])
            grades = np.fmin(grades, np.where(cosines < _MIN_COSINE, np.inf, _MEANING - cosines))
        found = self._passing(grades, allowed)
        order = np.lexsort((found, -self._known.degrees(found), grades[found]))
        return [self._entity(at) for at in found[order[:k]].tolist()]

    def _grades(self, wanted: str) -> NDArray[np.float64]:
        """Whole matches, then starts, starts of words, other parts, and all the words in any
        order; with none of those, near misses.
        """
        texts, owners = _searchable(self._vocabulary.entities)
        grades = np.full(self._known.entity_count, np.inf)
        words = sorted({*WORD.findall(wanted)}, key=len) or [wanted]
        places = [at for at, own in enumerate(texts) if words[-1] in own]
        for word in words[:-1]:
            places = [at for at in places if word in texts[at]]
        np.minimum.at(grades, owners[places], [_grade(wanted, words, texts[at]) for at in places])
        if np.isinf(grades).all() and len(wanted) <= _MAX_FUZZY_LENGTH:
            near = process.cdist([wanted], texts, scorer=fuzz.ratio, score_cutoff=_MIN_LIKENESS)[0]
            np.minimum.at(grades, owners[near > 0], -near[near > 0])
        return grades

    def _passing(self, grades: NDArray[np.float64], allowed: Ids | None) -> Ids:
        found = np.flatnonzero(grades < np.inf)
        found = found if allowed is None else found[np.isin(found, allowed)]
        there: Ids = found[self._is_there(found)]
        return there

    def similar(self, entity: int, k: int, allowed: Ids | None) -> list[Entity]:
        """By the cosine of the vectors."""
        everyone = np.arange(self._known.entity_count)
        [[cosines]] = self._scorer.cosines(everyone[None], np.array([[entity]]))
        if allowed is not None:
            cosines[~np.isin(everyone, allowed)] = -np.inf
        cosines[entity] = cosines[~self._is_there(everyone)] = -np.inf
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


def _grade(wanted: str, words: list[str], text: str) -> float:
    at = text.find(wanted)
    if at < 0:
        own = WORD.findall(text)
        if not (words[1:] and all(any(o.startswith(word) for o in own) for word in words)):
            return np.inf
        return 4 if sorted(own) == sorted(words) else 5
    if at == 0:
        return int(len(text) > len(wanted))
    return 3 if text[at - 1].isalnum() else 2
