"""What an entity's text is, and its words."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self
from urllib.parse import unquote

from linkwell_core.side.columns import Values, short_name

LABEL, SYNONYMS, DESCRIPTION = "label", "synonyms", "description"
NAME_WORDS, WORDS = 6, 32  # that are kept: of the name, and in all
BUCKETS = 2**19  # words are known by a hash below this; 0 is no word
_MAX_NAMES, _MAX_LENGTH = 4, 1000
_STEM = 6  # letters; so that "migrate" is "migration", in most languages with an alphabet
WORD = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_VOWEL = re.compile(r"[aeiouy]|[^\x00-\x7f]")


class Passage(NamedTuple):
    name: str
    rest: str

    @classmethod
    def of(cls, name: str, labels: Sequence[str], values: Values, texts: Sequence[str]) -> Self:
        """`texts` are the attributes that are read, in order. A `name` stands in for a label."""
        names = [*values.get(LABEL, ()), *labels] or [" ".join(readable_words(name))]
        names = [*dict.fromkeys(filter(None, [*names, *values.get(SYNONYMS, ())]))]
        pieces = [own for text in texts for own in sorted(values.get(text, ())) if own not in names]
        first, *others = names[:_MAX_NAMES] or [pieces.pop(0) if pieces else ""]
        rest = "; ".join(filter(None, [", ".join(others), *dict.fromkeys(pieces)]))
        return cls(first[:_MAX_LENGTH], rest[:_MAX_LENGTH])

    def __str__(self) -> str:
        return ": ".join(filter(None, self))

    def hashes(self) -> list[int]:
        """[WORDS]: the name's, and then the others', each in their order and padded with 0."""
        name, rest = (
            [*dict.fromkeys(map(_hash, WORD.findall(text.casefold()))), *[0] * WORDS]
            for text in self
        )
        return name[:NAME_WORDS] + rest[: WORDS - NAME_WORDS]


def readable_words(name: str) -> list[str]:
    """Those of `Alan_Turing` or `https://schema.org/birthPlace`, but none of `Q42` or `m.06rf7`."""
    name = name if " " in name else unquote(short_name(name))
    tokens = WORD.findall(_CAMEL_HUMP.sub(" ", name))
    return [own for own in tokens if own.isalpha() and _VOWEL.search(own.casefold())]


def _hash(word: str) -> int:
    return 1 + zlib.crc32(word[:_STEM].removesuffix("s").encode(errors="replace")) % (BUCKETS - 1)
