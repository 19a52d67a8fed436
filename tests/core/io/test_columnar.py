"""Reading by column is only a faster way to what the row reader gives."""

import gzip

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkwell_core.errors import InputError
from linkwell_core.io import sources
from linkwell_core.io.records import as_input

CLEAN = ["a", "b", "NA", "007", "7.0", "Łódź", "x y", "null", "#", "a\\b", "relation"]
ODD = [
    "",
    " a",
    "a ",
    '"a"',
    '"',
    "a,b",
    "a\tb",
    "\ufeffa",
    "\x00",
    "\udcff",
    "a\rb",
    "\x0c",
    "\x85",
]


def outcome(data):
    try:
        source = sources.read_source(as_input(data))
    except InputError as error:
        return str(error)
    return [*source.splits["train"]], source.notes


@settings(max_examples=300)
@given(
    cells=st.lists(st.sampled_from(CLEAN), min_size=3, max_size=24),
    odd=st.lists(st.tuples(st.integers(0, 23), st.sampled_from(ODD)), max_size=1),
    header=st.sampled_from(
        [[], ["head", "relation", "tail"], ["tail", "note", "head", "relation"]]
    ),
    headers=st.integers(1, 2),
    separator=st.sampled_from(["\t", ",", ";"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    start=st.sampled_from(["", "", "\ufeff", "\n", "Title\n"]),
)
def test_both_readers_agree(tmp_path, cells, odd, header, headers, separator, ending, start):
    for at, cell in odd:
        cells[at % len(cells)] = cell
    rows = [*zip(*[iter(cells)] * (len(header) or 3), strict=False)]
    text = start + ending.join(map(separator.join, [header, *rows] * headers if header else rows))
    path = tmp_path / "facts.txt"
    path.write_bytes(text.encode(errors="surrogateescape"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "read_by_column", lambda *_: None)
        expected = outcome(path)
    assert outcome(path) == expected


@pytest.mark.parametrize("line", ['"a",r,b,', "a ,r,b,", 'a,r,b,"', "head,relation,tail,note"])
def test_both_readers_agree_on_an_odd_line_far_down(tmp_path, monkeypatch, line):
    path = tmp_path / "facts.csv"
    path.write_text("head,relation,tail,note\n" + f"a,r,b,{'x' * 1000}\n" * 1500 + line)
    found = outcome(path)
    monkeypatch.setattr(sources, "read_by_column", lambda *_: None)
    assert found == outcome(path)


def test_clean_tables_never_reach_the_row_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_checked_rows", None)
    table = pa.table(
        {"tail": [7, 8], "note": [[1], None], "relation": ["r", "r"], "head": ["a", "7"]}
    )
    pyarrow.parquet.write_table(table, tmp_path / "f.parquet", row_group_size=1)
    (tmp_path / "f.csv").write_bytes(b"\xef\xbb\xbfHead,Relation,Tail\r\na,r,7\r\n\r\n7,r,8")
    (tmp_path / "f.tsv.gz").write_bytes(gzip.compress(b"a\tr\t7\n7\tr\t8\n"))
    for data in (table, *tmp_path.iterdir()):
        assert outcome(data)[0] == [("a", "r", "7"), ("7", "r", "8")]


@pytest.mark.parametrize(
    "rows",
    [
        ["head relation tail", "a r b"],
        ["My own facts", "head relation tail", "a r b", "head relation tail"],
        ["1 a r b", "2 b r c"],
    ],
)
def test_numbered_columns_read_as_the_row_reader_has_them(tmp_path, monkeypatch, rows):
    columns = zip(*map(str.split, rows), strict=True)
    table = pa.table({str(at): column for at, column in enumerate(columns)})
    pyarrow.parquet.write_table(table, tmp_path / "f.parquet")
    found = [*map(outcome, (table, tmp_path / "f.parquet"))]
    monkeypatch.setattr(sources, "read_by_column", lambda *_: None)
    assert found == [*map(outcome, (table, tmp_path / "f.parquet"))]
