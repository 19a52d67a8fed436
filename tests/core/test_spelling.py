import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz import fuzz

from linkwell_core.graph import spelling
from linkwell_core.graph.spelling import Spellings, matching, nearest


def grade(wanted, text):
    """From the definition, for lower-case text without accents."""
    words, starts = wanted.split(), [own.start() for own in re.finditer(f"(?={wanted})", text)]
    if 0 in starts:
        return int(wanted != text)
    if starts:
        return 2 if any(text[at - 1] == " " for at in starts) else 3
    if words[1:] and all(any(own.startswith(word) for own in text.split()) for word in words):
        return 4 if len("".join(words).encode()) == len(text.replace(" ", "").encode()) else 5
    return None


@given(st.integers(0, 10**6), st.sampled_from([1, 5, 400]), st.text("abж ", min_size=1, max_size=5))
def test_matches_are_those_of_a_plain_reading(monkeypatch, seed, k, wanted):
    monkeypatch.setattr(spelling, "_FIRST_PART", 4)
    rng, wanted = np.random.default_rng(seed), wanted.strip() or "a"
    texts = ["".join(rng.choice([*"abж "], rng.integers(1, 9))) for _ in range(300)]
    owners, ranks = np.sort(rng.integers(200, size=300)), rng.integers(-1, 4, 200)
    graded = sorted(
        (own, -ranks[owner], owner)
        for text, owner in zip(texts, owners, strict=True)
        if (own := grade(wanted, text)) is not None and ranks[owner] >= 0
    )
    cut = owners.searchsorted(150)
    parts = [Spellings.of(texts[own], owners[own]) for own in (slice(cut), slice(cut, None))]
    expected = [*dict.fromkeys(owner for *_, owner in graded)][:k]
    assert matching(parts, wanted.upper(), k, ranks).tolist() == expected


def test_case_accents_and_any_sign_between_words_are_no_obstacle():
    texts = ["Straße", "Ölberg", "Rhein\u2013Main", "Romain", "a\0b", "🙂", "x"]
    parts, ranks = [Spellings.of(texts, range(7))], np.arange(7)
    found = [
        matching(parts, own, 9, ranks).tolist() for own in ("STRASSE", "ol", "main", "b", "🙂")
    ]
    assert found == [[0], [1], [2, 3], [4, 1], [5]]


def test_a_typo_finds_its_name_among_many_more_than_are_compared():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*"abcdefghiklmnoprstu"], 8)) for _ in range(20_000)]
    texts = [f"https://example.org/resource/{word}" for word in words]
    parts = [Spellings.of(texts, range(len(texts)))]
    for at in range(0, len(texts), 400):
        typo = texts[at][:-4] + texts[at][-3:]
        [(owner, likeness)] = nearest(parts, typo, 1).items()
        assert (owner, round(likeness)) == (at, round(fuzz.ratio(typo, texts[at])))
