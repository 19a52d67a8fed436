"""KGTK's tables have literals among their edges, and mark them by their first character."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from linkwell_core.arrays import Mask
from linkwell_core.graph.attributes import Attribute, as_table
from linkwell_core.graph.facts import Descriptions
from linkwell_core.io.columns.content import NUMBER
from linkwell_core.io.opening.rows import mask

_KINDS = {
    "text": re.compile(r"""["'](?P<value>.*)["'](@(?P<language>[\w-]+))?""", re.DOTALL),
    "date": re.compile(r"\^(?P<value>[^/]+)(/\d+)?"),
    "coordinates": re.compile(r"@(?P<value>[-+.\d]+/[-+.\d]+)"),
    "boolean": re.compile("(?P<value>True|False)"),
    "number": re.compile(rf"(?P<value>{NUMBER})(\[.*\])?(Q\d+|[a-z]{{1,3}})?"),
}
_LABELS = ("label", "alias")


def take_literals(columns: Sequence[Any], is_wanted: Mask, descriptions: Descriptions) -> Mask:
    """Which rows have one. They go to `descriptions`."""
    heads, _, tails = columns
    is_literal = is_wanted & mask(
        pc.match_substring_regex(tails, r"""^(["'^@+.\d-]|True$|False$)""")
    )
    is_literal &= ~mask(pc.match_substring_regex(heads, r"^\d+$"))  # or numbers are its ids
    attributes, places = [], is_literal.nonzero()[0]
    for at, *fact in zip(
        places, *(column.take(places).to_pylist() for column in columns), strict=True
    ):
        matches = ((kind, pattern.fullmatch(fact[2])) for kind, pattern in _KINDS.items())
        kind, match = next((own for own in matches if own[1]), ("", None))
        if not match:
            is_literal[at] = False
            continue
        value, language = re.sub(r"\\(.)", r"\1", match["value"]), match.groupdict().get("language")
        attributes.append(Attribute(fact[0], fact[1], kind, value, language))
    for own in sorted(
        attributes, key=lambda own: (own.name != "label", own.language not in (None, "en"))
    ):
        if own.name in _LABELS:
            descriptions.add(own.entity, [own.value], [])
    descriptions.attributes.append(as_table(attributes))
    return is_literal
