"""Columns that say whether a row is true, and others that could change what it means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.arrays import Mask
from linkwell_core.errors import InputError, quoted
from linkwell_core.io.columns import words
from linkwell_core.io.columns.content import FALSE, TRUE, WHOLE, Content
from linkwell_core.io.opening.rows import Rows, mask
from linkwell_core.io.opening.tables import Table

_NOT = r"(?i)(^|[|\x00, ])not([|\x00, ]|$)"


class Truth(NamedTuple):
    column: int
    kind: str = "verdict"  # or a "negation", which is true if a row is false, or a "qualifier"

    def of(self, rows: Rows, table: Table) -> tuple[Mask, Mask]:
        """Which of `rows` are true, and which are false. One with no verdict is neither."""
        texts = rows.texts(self.column)
        if self.kind == "qualifier":
            is_false = mask(pc.match_substring_regex(texts, _NOT))
            return ~is_false, is_false
        plain = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
        yes, no, empty = (mask(pc.is_in(plain, pa.array(own))) for own in (TRUE, FALSE, [""]))
        for at in np.flatnonzero(~(yes | no | empty))[:1]:
            raise InputError(
                f"{table} line {rows.lines[at]} has {quoted(texts[at].as_py())} in "
                f"{table.title(self.column)}, which elsewhere says true or false"
            )
        return (yes, no) if self.kind == "verdict" else (~yes, yes)


def truth_columns(table: Table, spare: Sequence[int]) -> tuple[list[Truth], list[int]]:
    """Among the `spare` columns: those whose title and content both say so, and those where only
    the content does.
    """
    sure, unclear = [], []
    for at in spare:
        title, content = _title(table, at), Content.of(table.first, at)
        if words.matching(title, words.QUALIFIER):
            sure.append(Truth(at, "qualifier"))
        elif words.matching(title, words.NEGATION) and (content.is_verdicts or not content.values):
            sure.append(Truth(at, "negation"))
        elif not content.is_verdicts or _is_one_number(content):
            continue
        elif words.matching(title, words.TRUTH) or (not table.header and at == 3):
            sure.append(Truth(at))
        elif not (table.header and words.matching(title, words.HARMLESS)):
            unclear.append(at)
    return sure, unclear


def may_change_meaning(table: Table, at: int) -> bool:
    title, content = _title(table, at), Content.of(table.first, at)
    if words.matching(title, "weight|score|value|confidence"):
        return content.is_like(r"[-+.\deE]+") and any(
            not v.strip("0.") or v[0] == "-" for v in content.values
        )
    varies = len(content.distinct) + (len(content.values) < content.rows) > 1
    is_mark = content.is_among(("true", "yes", "x"))  # on some rows only
    return varies and (is_mark or bool(words.matching(title, words.MEANINGFUL)))


def _title(table: Table, at: int) -> list[str]:
    """Without the type that an export gives it."""
    return ["".join(table.titles[at : at + 1]).partition(":")[0]]


def _is_one_number(content: Content) -> bool:
    return len(content.values) == 1 < content.rows and content.is_like(WHOLE)
