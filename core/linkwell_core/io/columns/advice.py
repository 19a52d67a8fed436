"""Works out from a table's content the option that would read it, for a refusal to offer."""

import shlex
from collections.abc import Sequence
from itertools import combinations

from linkwell_core.io.columns.content import Content
from linkwell_core.io.columns.header import plain_word
from linkwell_core.io.opening.tables import Table

_MAX_COLUMNS = 24


def option(table: Table, places: Sequence[int], titles: Sequence[str] | None = None) -> str:
    """By title, where each has one that the option could tell apart."""
    titles = table.titles if titles is None else titles
    words = [*map(plain_word, titles)]
    is_named = all(
        at < len(words)
        and words.count(words[at]) == 1
        and words[at].strip("0123456789")
        and "," not in words[at]
        for at in places
    )
    return "--columns " + shlex.quote(
        ",".join(titles[at] if is_named else str(at + 1) for at in places)
    )


def likely_columns(table: Table) -> list[int] | None:
    """The head, the relation if there is one, and the tail."""
    count = min(_MAX_COLUMNS, int(table.first.widths.max(initial=0)))
    contents = {at: Content.of(table.first, at) for at in range(count)}
    names = {
        at: own
        for at, own in contents.items()
        if 2 * len(own.values) > own.rows and not (own.is_measured or own.is_verdicts)
    }
    counting = [str(number) for number in range(len(table.first) + 2)]
    for at, own in [*names.items()]:
        is_row_id = (
            own.values in (counting[: own.rows], counting[1 : own.rows + 1]) or own.is_unique
        )
        is_shared = any(
            len(own.distinct & other.distinct) > 1 for other in names.values() if other is not own
        )
        if len(names) > 3 and is_row_id and not is_shared:
            del names[at]
    if len(names) < 2:
        return None

    def unlikeliness(at: int) -> tuple[bool, bool, int, int]:
        """As the relation. An outer column that never changes is more often a source."""
        count, is_outer = len(names[at].distinct), at in (min(names), max(names))
        return not names[at].is_few_words, count == 1 and is_outer, count, abs(at - 1)

    fewest = min(names, key=unlikeliness)
    relation = (
        [fewest]
        if len(names) > 2 and (names[fewest].is_few_words or len(names) > 3 or fewest == 1)
        else []
    )
    # The two ends name the same entities, or else have the most.
    head, tail = max(
        combinations((at for at in names if at not in relation), 2),
        key=lambda pair: (
            len(names[pair[0]].distinct & names[pair[1]].distinct),
            not any(names[at].is_unique for at in pair),
            -sum(pair),
        ),
    )
    return [head, *relation, tail]


def for_columns(table: Table) -> str:
    if Content.of(table.first, 3).distinct == {"."}:
        return "it looks like N-Triples, so give it a name that ends in .nt"
    if not (places := likely_columns(table)):
        return "list those of the head, relation and tail with --columns"
    roles = "head, relation and tail" if len(places) == 3 else "two ends of an edge list"
    examples = ", ".join(table.first.texts(at)[-1].as_py()[:40] for at in places)
    return f"choose the {roles}: {option(table, places)} would give ({examples})"
