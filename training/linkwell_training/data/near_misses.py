"""Tells which new names look like known ones, and so may be second names for the same things."""

import logging
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain

from rapidfuzz.distance import OSA

from linkwell_core.errors import quoted
from linkwell_core.graph.facts import counted
from linkwell_core.graph.vocabulary import Names

_SAMPLED, _NAMED = 5, 20
_NEIGHBOURS = 4  # that are compared: to each side in an ordering, and for each word
_MAX_LENGTH = 200
_LEAST_CONTAINED, _LEAST_MISTYPED, _LEAST_MISTYPED_TWICE = 3, 4, 12  # letters
_WORD, _DIGITS = re.compile(r"[^\W_]+"), re.compile(r"\d+")
_ACCENT, _NAMESPACE = re.compile("[\u0300-\u036f]"), re.compile(r"^\w+://.*[/#](?=.)")

log = logging.getLogger(__name__)


def announce_new_names(before: Names, after: Names) -> None:
    if not (new := [name for name in after.names if name not in before.ids]):
        return
    sample = ", ".join(map(quoted, new[:_SAMPLED])) + (", ..." if new[_SAMPLED:] else "")
    log.info("%s: %s.", counted(len(new), f"new {after.kind}"), sample)
    misses = near_misses(after, new)
    for pair in misses[:_NAMED]:
        log.warning(
            "the new %s %s looks like the known %s, but is kept apart",
            after.kind,
            *(_with_label(name, after) for name in pair),
        )
    if more := len(misses[_NAMED:]):
        log.warning("likewise for %s", counted(more, f"more new {after.kind}"))


def near_misses(names: Names, new: list[str]) -> list[tuple[str, str]]:
    """Those of the `new` names that look like another of `names`, with it, the closest first.

    Comparing all with all would take hours on a large graph. So each is compared only with the
    few that begin or end most like it, and the shortest that have one of its words.
    """
    is_new = set(new)
    known = dict(_texts(names, (name for name in names.names if name not in is_new)))
    asked = [*_texts(names, new)]
    by_word: dict[str, list[str]] = {word: [] for text, _ in asked for word in text.split()}
    for text in sorted(known, key=len):
        for word in text.split():
            if word in by_word and len(by_word[word]) < _NEIGHBOURS:
                by_word[word].append(text)
    orderings = [(key, sorted(known, key=key)) for key in (_letters, _letters_backward)]

    found = []
    for text, name in asked:
        others = [*chain.from_iterable(by_word[word] for word in text.split())]
        for key, ordered in orderings:
            at = bisect_left(ordered, key(text), key=key)
            others += ordered[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
        gaps = ((_gap(text, other), other) for other in set(others))
        found += sorted((gap, name, known[other]) for gap, other in gaps if gap is not None)[:1]
    closest: dict[str, str] = {}
    for _, name, other in sorted(found):
        closest.setdefault(name, other)
    return [*closest.items()]


def _gap(text: str, other: str) -> int | None:
    """The letters to change, if they are a typing error or whole words. A digit is no error."""
    first, second = _letters(text), _letters(other)
    shortest = min(len(first), len(second))
    allowed = (shortest >= _LEAST_MISTYPED) + (shortest >= _LEAST_MISTYPED_TWICE)
    edits = OSA.distance(first, second, score_cutoff=allowed)
    if edits <= allowed and _DIGITS.findall(text) == _DIGITS.findall(other):
        return edits
    words, others = set(text.split()), set(other.split())
    if shortest >= _LEAST_CONTAINED and (words <= others or others <= words):
        return abs(len(first) - len(second))
    return None


def _texts(names: Names, chosen: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each name and label as bare words, with whose it is."""
    for name in chosen:
        for text in (name, *names.labels.get(name, ())):
            bare = (_NAMESPACE.sub("", text) if "://" in text else text)[:_MAX_LENGTH]
            if not bare.isascii():
                bare = _ACCENT.sub("", unicodedata.normalize("NFKD", bare))
            if words := _WORD.findall(bare.casefold()):
                yield " ".join(words), name


def _letters(text: str) -> str:
    return text.replace(" ", "")


def _letters_backward(text: str) -> str:
    return _letters(text)[::-1]


def _with_label(name: str, names: Names) -> str:
    label = names.label(names.ids[name])
    return quoted(name) + (f" ({quoted(label)})" if label else "")
