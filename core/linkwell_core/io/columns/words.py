"""The words by which a header says what its columns are."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from linkwell_core.io.columns.header import plain_word

# Each list goes from the plainest to the loosest, and the first that fits wins: beside `head`, a
# column called `source` is where the fact came from.
_ENDS = (
    ("head|subject|entity1", "tail|object|entity2"),
    ("node1|source|src|from|start|subj", "node2|target|dst|dest|destination|to|end|obj"),
    ("x(?=.)", "y(?=.)"),  # PrimeKG's x_id; alone, they are coordinates or names
)
_ENDINGS = (
    "",
    "index|idx",
    "id|nodeid|entityid|ids|uri|iri|curie",
    "entity|node",
    "name|nodename|entityname",
)
_RELATIONS = (
    "predicate",  # beside it, KGX has a `relation` that is a finer code
    "relation|relationship|rel",
    "(relation|predicate|relationship|rel)(name|type)",
    "(relation|predicate|relationship|rel)(id|index)",
)
_LOOSE_RELATIONS = "(property|edge|type|label)(name|type|id)?|edgelabel|linktype|interaction(type)?"
_INITIALS = (("h", "r", "t"), ("s", "p", "o"))

TRUTH = "(is)?(true|truth|correct|valid|positive)|(ground)?truth|label|verdict|checked|exists"
NEGATION = "(is)?(negated|negation|negative|false|wrong|deleted)"
QUALIFIER = "qualifier|qualifiers|modifier"  # with the value NOT
HARMLESS = (
    "(is)?(un)?directed|known|weight|count|rank|key|(.*)(id|index)|"  # even if all are 0 or 1
)
MEANINGFUL = (
    ".*(sign|polarity|effect|direction|status|state|qualifier|modifier|negat|deprecated|obsolete).*"
    "|rank|rating|(valid|end)(to|until|date|time)|until"
)
ABOUT_THE_ROW = (
    ".*(source|sources|provenance|notes?|comments?|remarks?|evidence|reference|author|split)"
)

# Neo4j puts a name before the colon, and may put an id space and options after the word.
_NEO4J = r"[^:]*:{}(?:\((?P<space>.*)\))?(?:\{{.*\}})?"
_EXPORTED = {
    "head": f"~from|_start(:id)?|{_NEO4J.format('START_ID')}",
    "tail": f"~to|_end(:id)?|{_NEO4J.format('END_ID')}",
    "relation": f"~label|_type(:label)?|{_NEO4J.format('TYPE')}",
    "node": f"~id|_id|(?!_start|_end){_NEO4J.format('ID')}",
    "types": f"~label|_labels|(?!_type){_NEO4J.format('LABEL')}",
}


def matching(titles: Sequence[str], *patterns: str) -> list[int]:
    """The places of the titles that fit the earliest pattern that any fits."""
    words = [*map(plain_word, titles)]
    found = ([at for at, word in enumerate(words) if re.fullmatch(own, word)] for own in patterns)
    return next(filter(None, found), [])


def role_columns(titles: Sequence[str]) -> tuple[list[int], list[int], list[int]]:
    """Those that could be the head, the relation and the tail."""
    words = [*map(plain_word, titles)]
    for head, relation, tail in _INITIALS:
        if {head, relation, tail} <= {*words}:
            return [words.index(head)], [words.index(relation)], [words.index(tail)]
    relations = matching(titles, *_RELATIONS, _LOOSE_RELATIONS)
    patterns = [*_end_patterns()]
    heads, tails = (matching(titles, *own) for own in zip(*patterns, strict=True))
    # Ends of the same kind go together, as `source_id` does with `target_id`.
    pairs = ((matching(titles, head), matching(titles, tail)) for head, tail in patterns)
    if not any(is_plain(titles, own) for own in (heads, tails)):
        heads, tails = next(filter(all, pairs), (heads, tails))
    return heads, relations, tails


def names_ends(titles: Sequence[str]) -> bool:
    heads, _, tails = role_columns(titles)
    return bool((heads and tails) or exported_columns(titles).get("head"))


def has_all(titles: Sequence[str], names: Sequence[str]) -> bool:
    return {*map(plain_word, names)} <= {*map(plain_word, titles)}


def is_plain(titles: Sequence[str], places: Sequence[int]) -> bool:
    """Whether the first of `places` has a title that could hardly be anything else."""
    return bool(places and matching([titles[places[0]]], *_ENDS[0], *_RELATIONS))


def beside(titles: Sequence[str], at: int) -> tuple[int | None, int | None]:
    """The columns with the type and the label of the entities in another, as `x_type` of `x_id`."""
    stem = re.escape(re.sub(f"(?<=.)({'|'.join(_ENDINGS[1:])})$", "", plain_word(titles[at])))
    others = ["" if place == at else title for place, title in enumerate(titles)]
    kinds = matching(others, f"{stem}(node|entity)?(type|category|kind|class)")
    labels = matching(others, f"{stem}name", f"{stem}label")
    return next(iter(kinds), None), next(iter(labels), None)


def exported_columns(titles: Sequence[str]) -> dict[str, dict[int, str]]:
    """By role: each place, with its id space. Empty unless it is Neo4j's or Neptune's."""
    found = {
        role: {
            at: f"{match['space']}:" if match["space"] else ""
            for at, title in enumerate(titles)
            if (match := re.fullmatch(pattern, title, re.IGNORECASE))
        }
        for role, pattern in _EXPORTED.items()
    }
    # `_id` alone is any document store's, and `x:id` may be a name in a fact.
    nodes = [titles[at] for at in found["node"]]
    is_nodes = nodes and (found["types"] or re.search("^~|:ID", nodes[0]))
    return found if is_nodes or (found["head"] and found["tail"]) else {}


def _end_patterns() -> Iterator[tuple[str, str]]:
    for (head, tail), ending in product(_ENDS, _ENDINGS):
        yield f"({head})({ending})", f"({tail})({ending})"
