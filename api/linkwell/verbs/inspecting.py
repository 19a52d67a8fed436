"""Shows how data is read, without PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import Data, StrPath
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.io.options import DataOptions, ReadOptions
from linkwell_core.keywords import takes
from linkwell_core.system.files import check_not_input

if TYPE_CHECKING:
    from linkwell_core.io.summary import Summary

INSPECT_OPTIONS = (*ReadOptions.__struct_fields__, "labels")


@takes(DataOptions, only=INSPECT_OPTIONS)
def inspect(
    data: Data, *, out: StrPath | None = None, force: bool = False, **options: Any
) -> Summary:
    """Read `data` as `train` would, and say what came of it. `out` gets the facts as read."""
    from linkwell_core.io.output.destination import Destination
    from linkwell_core.io.output.fact_files import write_facts
    from linkwell_core.io.summary import read_graph

    source, asked = as_input(data), DataOptions.of(**options)
    if out is not None:
        check_not_input(Path(out), source, asked.labels)
    destination = Destination(out, force)
    reading = read_graph(source, asked)
    if out is not None:
        write_facts(reading.source.splits, destination)
    return reading.summary
