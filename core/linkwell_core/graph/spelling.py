"""Finds texts by their spelling, without case or accents, in milliseconds among millions.

Each text has a mark: a few hundred bits, in which each of its pairs of bytes sets one. Only a text
whose mark has all of a search's bits can hold it, and a text with a typo keeps most of its bits.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from linkwell_core.arrays import Ids, SmallIds
from linkwell_core.graph.searching import at
from linkwell_core.system.compiling import compiled, inlined

Bytes = NDArray[np.uint8]

# How a text holds a search, the best first.
_WHOLE, _START, _WORD_START, _PART, _SAME_WORDS, _ALL_WORDS, _NO_MATCH = range(7)
# A match is one number: its grade, then how far its owner's rank is below the highest, then its id.
_GRADE_SHIFT, _HIGHEST_RANK, _ID = 56, 2**24 - 1, 2**32 - 1
_NO_BAR = 2**63 - 1
_MARK_WORDS = 4
_FOLDED_AT_ONCE, _FIRST_PART = 2**13, 2**10
_MIN_COMPARED, _MAX_COMPARED_LENGTH = 256, 200
_END = "\0"
_ACCENTS, _OTHER_SIGNS = re.compile("[\u0300-\u036f]"), re.compile(r"[^\w\x00-\x7f]")
_WORD = re.compile(rb"[0-9a-z\x80-\xff]+")


class Spellings(NamedTuple):
    letters: Bytes  # of all the texts [N], with an end before and after each
    ends: Ids  # [N + 1]
    marks: NDArray[np.uint64]  # [N, 4]
    owners: SmallIds

    @classmethod
    def of(cls, texts: Sequence[str], owners: Iterable[int]) -> Self:
        starts = range(0, len(texts), _FOLDED_AT_ONCE)
        parts = (_folded(texts[start : start + _FOLDED_AT_ONCE]) for start in starts)
        letters = np.frombuffer(_END.encode().join(chain([b""], parts, [b""])), np.uint8)
        ends, marks = np.flatnonzero(letters == 0), np.zeros((len(texts), _MARK_WORDS), np.uint64)
        _mark(letters, ends, marks)
        return cls(letters, ends, marks, np.fromiter(owners, np.int32, len(texts)))

    def text(self, place: int) -> str:
        return bytes(self.letters[self.ends[place] + 1 : self.ends[place + 1]]).decode()


def matching(parts: Sequence[Spellings], text: str, k: int, ranks: Ids) -> Ids:
    """The `k` owners that hold `text` best: whole, at their start, at a word's, anywhere, or as
    words in any order. Among equals the highest of `ranks` is first, and one below 0 is left out.
    """
    wanted = Spellings.of([text], [0])
    if not wanted.text(0):  # as an accent alone is
        return np.empty(0, np.int64)
    spans = sorted({own.span() for own in _WORD.finditer(wanted.letters.data)})
    mark, words = np.zeros((1, _MARK_WORDS), np.uint64), np.array(spans, np.int64).reshape(-1, 2)
    for start, end in spans:
        _mark(wanted.letters, np.array([start, end - 1]), mark)
    search = wanted.letters[1:-1], wanted.letters, words, mark[0], ranks
    keys = np.concatenate([_least(own, _sift_matches, search, k) for own in parts])
    return np.sort(keys)[:k] & _ID


def nearest(
    parts: Sequence[Spellings], text: str, k: int, ranks: Ids | None = None
) -> dict[int, float]:
    """Up to `k` owners with their likeness to `text`, from 0 to 100. `ranks` are as above."""
    wanted, found = Spellings.of([text[:_MAX_COMPARED_LENGTH]], [0]), list[tuple[float, int, int]]()
    search = wanted.marks[0], np.empty(0, np.int64) if ranks is None else ranks
    for own in parts:
        places = _least(own, _sift_likeness, search, max(_MIN_COMPARED, 2 * k)) & _ID
        texts, owners = [*map(own.text, places.tolist())], own.owners[places]
        [likeness] = process.cdist([wanted.text(0)], texts, scorer=fuzz.ratio)
        heights = np.zeros_like(owners) if ranks is None else ranks[owners]
        found += zip((-likeness).tolist(), (-heights).tolist(), owners.tolist(), strict=True)
    best: dict[int, float] = {}
    for negated, _, owner in sorted(found):
        if negated and len(best) < k:
            best.setdefault(owner, -negated)
    return best


def compile_spelling() -> None:
    for search in (matching, nearest):
        search([Spellings.of(["a"], [0])], "a", 1, np.zeros(1, np.int64))


def _folded(texts: Sequence[str]) -> bytes:
    """Any byte past ASCII counts as a letter, so another sign gets a byte that ends a word."""
    text = _END.join(own.replace(_END, " ") for own in texts).casefold()
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
        text = _OTHER_SIGNS.sub("\x01\\g<0>\x01", text)
    return text.encode(errors="replace")


def _least(own: Spellings, sift: Callable[..., int], search: tuple[Any, ...], k: int) -> Ids:
    """The `k` least keys of distinct ids. Each part of the texts sets a bar for the next."""
    keys, start, count = np.empty(0, np.int64), 0, len(own.owners)
    while start < count:
        end = min(count, 8 * start + _FIRST_PART)
        found, bar = np.empty(end - start, np.int64), keys[-1] if len(keys) == k else _NO_BAR
        keys = np.sort(np.append(keys, found[: sift(own, *search, start, bar, found)]))
        keys, start = keys[np.sort(np.unique(keys & _ID, return_index=True)[1])[:k]], end
    return keys


@compiled
def _mark(letters: Bytes, ends: Ids, marks: NDArray[np.uint64]) -> None:
    for text in range(len(marks)):
        for place in range(ends[text], ends[text + 1]):
            bit = _bit_of(letters[place], letters[place + 1])
            marks[text, bit >> 6] |= np.uint64(1) << np.uint64(bit & 63)


@inlined
def _bit_of(first: int, second: int) -> int:
    """A word's start has the same bit, whatever is before it."""
    pair = int(first) * _is_letter(first) << 8 | second
    return pair * 0x9E3779B1 >> 24 & (64 * _MARK_WORDS - 1)


@compiled
def _sift_matches(
    own: Spellings,
    wanted: Bytes,
    letters: Bytes,
    words: Ids,
    mark: NDArray[np.uint64],
    ranks: Ids,
    start: int,
    bar: int,
    keys: Ids,
) -> int:
    count, opening = 0, _bit_of(0, wanted[0])
    for text in range(start, start + len(keys)):
        missing, marks = np.uint64(0), own.marks[np.uint64(text)]
        for one in range(_MARK_WORDS):
            missing |= mark[one] & ~marks[one]
        owner = np.int64(at(own.owners, text))
        if missing or at(ranks, owner) < 0:
            continue
        key = _HIGHEST_RANK - min(at(ranks, owner), _HIGHEST_RANK) << 32 | owner
        worst: Any = bar - key - 1 >> _GRADE_SHIFT
        if worst < _PART and not marks[opening >> 6] >> np.uint64(opening & 63) & np.uint64(1):
            continue
        spelling = own.letters[at(own.ends, text) : at(own.ends, text + 1) + 1]
        grade = _grade(spelling, wanted, min(worst, _PART))
        if grade == _NO_MATCH and worst >= _SAME_WORDS and len(words) > 1:
            grade = _grade_words(spelling, letters, words)
        if grade <= min(worst, _ALL_WORDS):
            keys[count] = grade << _GRADE_SHIFT | key
            count += 1
    return count


@inlined
def _grade(text: Bytes, wanted: Bytes, worst: int) -> int:
    """`text` has an end on each side. It is searched only as far as could give the `worst`."""
    grade, last = _NO_MATCH, len(text) - 1 - len(wanted)
    for start in range(1, 1 + (last if worst > _START else min(last, 1))):
        same = 0
        while same < len(wanted) and at(text, start + same) == at(wanted, same):
            same += 1
        if same == len(wanted):
            if start == 1:
                return _WHOLE if last == 1 else _START
            if not _is_letter(at(text, start - 1)):
                return _WORD_START
            grade = _PART
    return grade


@inlined
def _grade_words(text: Bytes, letters: Bytes, words: Ids) -> int:
    """Where each word begins one of the text's, and no letter is left over, they are the same."""
    unmatched = 0
    for word in range(len(words)):
        if _grade(text, letters[words[word, 0] : words[word, 1]], _PART) > _WORD_START:
            return _NO_MATCH
        unmatched -= words[word, 1] - words[word, 0]
    for letter in text:
        unmatched += _is_letter(letter)
    return _ALL_WORDS if unmatched else _SAME_WORDS


@inlined
def _is_letter(byte: int) -> bool:
    return 48 <= byte <= 57 or 97 <= byte <= 122 or byte > 127  # a digit, a to z, or past ASCII


@compiled
def _sift_likeness(
    own: Spellings, mark: NDArray[np.uint64], ranks: Ids, start: int, bar: int, keys: Ids
) -> int:
    """By the number of bits in which the marks differ."""
    count = 0
    for text in range(start, start + len(keys)):
        apart, marks = 0, own.marks[np.uint64(text)]
        for one in range(_MARK_WORDS):
            apart += _bit_count(mark[one] ^ marks[one])
        if apart << 32 | text < bar and (not len(ranks) or ranks[own.owners[text]] >= 0):
            keys[count] = apart << 32 | text
            count += 1
    return count


@inlined
def _bit_count(bits: np.uint64) -> int:
    """The compiler turns this loop into one instruction."""
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count
