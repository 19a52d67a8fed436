"""What the public functions share in reading their arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from linkwell_core.errors import SetupError
from linkwell_core.io.opening.inputs import Input, as_input

StrPath = str | PathLike[str]
Data = Any  # a path or a list of them, the name of a public data set, or a data frame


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
