"""What is known of an entity beside its links: literals, and the properties of nodes.

They are one Arrow table, with a row for each value.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc


class Attribute(NamedTuple):
    entity: str
    name: str
    type: str  # text, number, date, boolean or coordinates
    value: str  # as it was written
    language: str | None = None


_SCHEMA = pa.schema(dict.fromkeys(Attribute._fields, pa.large_string()))


def is_foreign(language: str | None) -> bool:
    """Whether a text with this tag is in another language than English."""
    return (language or "en").split("-")[0] != "en"


def as_table(attributes: Iterable[Attribute]) -> Any:
    return pa.table([*zip(*attributes, strict=True)] or [()] * len(_SCHEMA), schema=_SCHEMA)


def of_column(entities: Any, name: str, kind: str, values: Any) -> Any:
    count = len(entities)
    columns = entities, pa.repeat(name, count), pa.repeat(kind, count), values, pa.nulls(count)
    return pa.table(columns, names=_SCHEMA.names).cast(_SCHEMA)


def merged(layers: Iterable[Sequence[Any]], entities: Sequence[str]) -> Any:
    """Of these `entities`, sorted. A later layer of tables replaces an entity's earlier values."""
    table = as_table([])
    for layer in layers:
        later = pa.concat_tables([as_table([]), *layer]).group_by(_SCHEMA.names).aggregate([])
        kept = table.join(
            later.select(["entity", "name"]), ["entity", "name"], join_type="left anti"
        )
        table = pa.concat_tables([kept, later])
    if len(table):
        table = table.filter(pc.is_in(table["entity"], pa.array(entities, pa.large_string())))
    return table.sort_by([(name, "ascending") for name in _SCHEMA.names])


def without(table: Any, values: Sequence[Sequence[str]]) -> Any:
    """Each of `values` is an entity, an attribute's name and its value."""
    gone = as_table(Attribute(entity, name, "", value) for entity, name, value in values)
    keys = ["entity", "name", "value"]
    return table.join(gone.select(keys), keys, join_type="left anti")
