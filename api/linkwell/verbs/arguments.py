"""What the public functions share in reading their arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from linkwell_core.errors import SetupError
from linkwell_core.graph.facts import Descriptions, Fact
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH, Vocabulary
from linkwell_core.io.opening.inputs import Input, as_input
from linkwell_core.io.options import ReadOptions
from linkwell_core.side.columns import TYPE
from linkwell_core.side.words import LABEL
from linkwell_serving.batches import as_triples

StrPath = str | PathLike[str]
Data = Any  # a path or a list of them, the name of a public data set, or a data frame


def given_facts(data: Data | None, graph: Vocabulary, encoding: str | None) -> list[Fact]:
    """From a file or a data frame, or a list of triples."""
    if data is None:
        return []
    if isinstance(data, list | tuple) and not any(isinstance(own, str | PathLike) for own in data):
        return as_triples(data)
    from linkwell_core.io.parts import Beside
    from linkwell_core.io.sources import read_source

    source = read_source(as_input(data), ReadOptions.of(encoding=encoding), Beside(graph, "add"))
    source.report.log()
    facts = [fact for split in source.splits.values() for fact in split]
    return [*facts, *_values_of_new_entities(source.descriptions, graph)]


def _values_of_new_entities(described: Descriptions, graph: Vocabulary) -> Iterator[Fact]:
    """From node files and literals, as far as the model can use them."""
    rows = (row for table in described.attributes for row in table.to_pylist())
    values = [Fact(row["entity"], row["name"], row["value"][:MAX_NAME_LENGTH]) for row in rows]
    values += [Fact(name, TYPE, kind) for name, kinds in described.types.items() for kind in kinds]
    values += [Fact(name, LABEL, own[0]) for name, own in described.labels.items()]
    for value in values:
        if (
            value.tail
            and value.relation in graph.attributes
            and value.head not in graph.entities.ids
        ):
            yield value


def optional_input(data: Data | None) -> Input | None:
    return None if data is None else as_input(data)


@contextmanager
def extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"this command needs {error.name}; install linkwell with its {name} extra, "
            f'for example pip install ".[cpu,{name}]" in its checkout'
        ) from error
