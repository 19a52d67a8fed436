"""How a graph's facts are read."""

from dataclasses import dataclass

from linkwell_core.io.records import Input


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    columns: str | None = None  # the head, relation and tail columns, by name or number
    labels: Input | None = None
    target_relation: str | None = None  # the only relation that is validated and measured
