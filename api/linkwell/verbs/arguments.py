"""What the public functions share in reading their arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from linkwell_core.errors import SetupError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.opening.inputs import Input, as_input
from linkwell_core.io.options import ReadOptions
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
    return [fact for split in source.splits.values() for fact in split]


def optional_input(data: Data | None) -> Input | None:
    return None if data is None else as_input(data)


@contextmanager
def train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"this command needs {error.name}; install linkwell with its train extra, "
            'for example pip install ".[cpu,train]" in its checkout'
        ) from error
