"""Reads facts that someone has marked as true or false."""

from dataclasses import replace

from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Fact
from linkwell_core.io.headers import plain_word, table_of
from linkwell_core.io.records import Input, read_records

_VERDICTS = dict.fromkeys(("true", "yes", "t", "y", "1"), True)
_VERDICTS |= dict.fromkeys(("false", "no", "f", "n", "0"), False)


def read_verdicts(path: Input) -> list[tuple[int, Fact, bool]]:
    """Each with its line. Verdicts may be in any column; a row without one is passed over."""
    records = read_records(path, 3)
    rows = [*records.rows]
    table = table_of(path, replace(records, rows=iter(rows)), None)
    if not table.has_header:
        table = table_of(path, replace(records, rows=iter(rows)), "1,2,3")
    facts, cells = [*table.rows], {row.line: row.cells for row in rows}
    if bad := next((row for row in facts if row.problem), None):
        raise InputError(f"{path} line {bad.line} {bad.problem}")
    header = table.layout.header.cells if table.layout.header else []
    columns = {
        at: ["".join(cells[row.line][at : at + 1]).strip().casefold() for row in facts]
        for at in range(max(map(len, cells.values()), default=0))
        # In the output of score, `known` is no verdict.
        if at not in table.layout.positions and plain_word("".join(header[at : at + 1])) != "known"
    }
    found = [at for at, own in columns.items() if not _VERDICTS.keys().isdisjoint(own)]
    clean = [at for at in found if {*columns[at]} <= {*_VERDICTS, ""}] or found
    if len(clean) != 1:
        raise InputError(
            f"{path} needs one column of true or false beside its facts, and has "
            f"{len(clean) or 'none'}"
        )
    marked = [(row, cell) for row, cell in zip(facts, columns[clean[0]], strict=True) if cell]
    for row, cell in marked:
        if cell not in _VERDICTS:
            raise InputError(f"{path} line {row.line} has {quoted(cell)}, not true or false")
    return [(row.line, Fact(*row.cells), _VERDICTS[cell]) for row, cell in marked]
