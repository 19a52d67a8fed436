"""Where a job's rows go: to a file, or else into an Arrow table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from linkwell_core.io.output.writing import WriteTable, choose_format, table_writer
from linkwell_core.system.files import check_new_file, new_file


class Destination:
    def __init__(
        self, out: str | PathLike[str] | None, force: bool, suffix: str | None = None
    ) -> None:
        """Refuses a file that it could not write. A `suffix` names a format that is no table."""
        self.path = None if out is None else Path(out)
        self._force, self._tables = force, [pa.table({})]
        if self.path:
            check_new_file(self.path, force)
        self.suffix = suffix or (choose_format(self.path, ()) if self.path else ".parquet")

    def check_fit(self, names: Iterable[str]) -> None:
        if self.path:
            choose_format(self.path, names)

    @contextmanager
    def file(self) -> Iterator[BinaryIO]:
        """It appears whole or not at all."""
        assert self.path
        with new_file(self.path, self._force) as scratch, scratch.open("wb") as file:
            yield file

    @contextmanager
    def writer(self, schema: pa.Schema) -> Iterator[WriteTable]:
        if self.path:
            with self.file() as file, table_writer(file, self.suffix, schema) as write:
                yield write
        else:
            self._tables = [schema.empty_table()]
            yield self._tables.append

    def outcome(self, result: Any) -> Any:
        """For the caller: the job's `result` if there is a file, and otherwise the rows."""
        return result if self.path else pa.concat_tables(self._tables).combine_chunks()
