import csv
import gzip
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkwell_core.errors import InputError
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.sources import read_source
from support import write_splits

TWO = [("a", "r", "b"), ("b", "r", "c")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="facts.tsv", columns=None):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        source = read_source(path, ReadOptions(columns=columns))
        read.notes = " ".join(source.report.remarks)
        return source.splits["train"]

    return read


@pytest.mark.parametrize(
    ("name", "content", "facts"),
    [
        ("f.tsv", "NA\tr\tnan\nnull\tr\tNone\n", [("NA", "r", "nan"), ("null", "r", "None")]),
        ("f.csv", "007,r,7\n7.0,r,x\n", [("007", "r", "7"), ("7.0", "r", "x")]),
        ("f.tsv", '"big cat\teats\t5" fish\n', [('"big cat', "eats", '5" fish')]),
        ("f.csv", '"Rome, GA",in,US\n', [("Rome, GA", "in", "US")]),
        ("f.csv", "Rome, GA;in;US\n", [("Rome, GA", "in", "US")]),
        ("f.tsv", "Łódź\tr\t東京\n", [("Łódź", "r", "東京")]),
        ("f.csv", '" a ",r, a \n', [(" a ", "r", "a")]),
        ("f.csv", '"two\nlines","say ""hi""",b \n', [("two\nlines", 'say "hi"', "b")]),
        ("f.tsv", '"head"\t"relation"\t"tail"\n1\t"r"\t2\n', [("1", "r", "2")]),
        ("f.tsv", "#a\tr\tb\u00a0\n", [("#a", "r", "b\u00a0")]),
        ("f.tsv", "a\u2028b\tr\tc\x0cd\n", [("a\u2028b", "r", "c\x0cd")]),
        ("f.tsv", "a\ttype\tb\nhead\tr\ttail\n", [("a", "type", "b"), ("head", "r", "tail")]),
    ],
)
def test_names_are_opaque_text(read, name, content, facts):
    assert read(content, name) == facts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.tsv", "a\tr\tb\nb\tr\tc\n"),
        ("f.tsv", "head\trelation\ttail\na\tr\tb\nb\tr\tc\n"),
        ("f.tsv", "\ufeffhead\trelation\ttail\na\tr\tb\nb\tr\tc\n"),
        ("f.tsv", "\ufeffa\tr\tb\n\ufeffb\tr\tc\n"),
        ("f.tsv", "a\tr\tb\r\nb\tr\tc\r\n"),
        ("f.tsv", "a\tr\tb\rb\tr\tc\r"),
        ("f.tsv", "\n\t\t\na\tr\tb\n  \n\nb\tr\tc"),
        ("f.tsv", " a \t r\tb \t\t\nb\tr\tc\n"),
        ("f.tsv", '"head"\t"relation"\t"tail"\n"a"\t"r"\t"b"\n"b"\t"r"\t"c"\n'),
        ("f.csv", "head_type,head_id,relation_type,tail_type,tail_id\nx,a,r,y,b\nx,b,r,y,c\n"),
        ("f.txt", "a,r,b\nb,r,c\n"),
        ("f.txt", "a r  b\nb r c \n"),
        ("f.csv", "Source,Target,Type,Label\na,b,Directed,r\nb,c,Directed,r\n"),
        ("f.csv", "a\tr\tb\nb\tr\tc\n"),
        ("f.CSV", '\ufeff"Subject";"Predicate";"Object"\r\na;r;b\r\n;;\r\nb;r;c\r\n'),
        ("f.csv", "My graph,,\n,,\nHEAD,Relation,Tail\na,r,b\nb,r,c\n"),
        ("f.csv", "Exported,2026-01-05\nsource,target,type\na,b,r\nb,c,r\n"),
        ("f.csv", ",head,relation,tail\n0,a,r,b\n1,b,r,c\n"),
        ("f.csv", "head,relation,tail\na,r,b\nhead,relation,tail\nb,r,c\n"),
        ("f.tsv.gz", gzip.compress(b"a\tr\tb\nb\tr\tc\n", mtime=0)),
        ("f.csv.gz", gzip.compress(b"\xef\xbb\xbfa,r,b\r\nb,r,c", mtime=0)),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name, content):
    assert read(content, name) == TWO


def test_a_header_picks_columns_and_the_unused_one_is_reported(read):
    assert read("relation,head,tail,source\nr,a,b,web\n", "f.csv") == [("a", "r", "b")]
    assert "not used: 'source'" in read.notes


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("0,a,r,b\n1,b,r,c\n", "2,3,4"),
        ("id,head,relation,tail\n0,a,r,b\n1,b,r,c\n", "2,3,4"),
        ("kid,how,mum,note\nb,r,a,x\nc,r,b,y\n", "Mum, how, kid"),
    ],
)
def test_columns_can_be_chosen_by_number_or_name(read, content, columns):
    assert read(content, "f.csv", columns) == TWO


RING = "".join(f"e{n},r,e{n + 1}\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", "0,a,r,b\n1,b,r,c\n", "line 1 has 4 columns; choose .* --columns 2,3,4"),
        ("f.tsv", "a\tr\tb\nc\tr\n", "line 2 has no tail"),
        ("f.tsv", "a\tr\tb\nc\tr\t\n", "line 2 has no tail"),
        ("f.tsv", "a\tr\tb\n\n\tr\tc\n", "line 3 has no head"),
        ("f.txt", "Lyon\nNew York\nRome\n", "line 1 has only one column"),
        ("f.tsv", "", "holds no facts"),
        ("f.tsv", "head\trelation\ttail\n\n", "holds no facts"),
        ("f.tsv", b"a\tr\tb\nM\xfcnchen\tr\tb\n", "line 2 is not UTF-8"),
        ("f.tsv", "a\tr\tb\n".encode("utf-16"), "line 1 is not UTF-8"),
        ("f.tsv", "a\tr\tb\nc\tr\td\x00\n", "line 2 has a NUL character"),
        ("f.csv", 'a,r,b\n"c,r,d\ne,r,f\n', "line 2 has a misplaced or unclosed quote"),
        ("f.csv", "head,relation,tail\nRome, GA,in,US\n", "line 2 has 4 columns, but the header"),
        ("f.csv", "a,b,c;r;d\n", "can be split at"),
        ("f.csv", "head,type,kin\na,r,b\n", "line 1 looks like a header, but has no tail"),
        ("f.csv", "head,relation,tail,tail\na,r,b,c\n", "the tail could be 'tail' or 'tail'"),
        ("f.csv", "Source,Target,Type,Label\na,b,s,r\n", "could be 'Type' or 'Label'"),
        ("f.csv", 'a,r,"b\nc,r,d\ne,r,12"\nf,r,g\n', "line 1 .* join several rows"),
        ("f.csv", "who,did,what\ne1,rare,e5\n" + RING, "may begin with a header"),
        ("f.tsv", "a" * 200_000, "line 1 is longer than 100,000"),
        ("f.tsv.gz", gzip.compress(b"a\tr\tb\n" * 50, mtime=0)[:-9], "cannot read"),
        ("f.tsv.gz", b"a\tr\tb\n", "cannot read"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_name_and_the_cause(
    read, name, content, message
):
    with pytest.raises(InputError, match=message) as refusal:
        read(content, name)
    assert name in str(refusal.value)


def test_a_possible_header_is_not_read_as_a_fact_until_that_is_made_clear(read):
    with pytest.raises(InputError, match="may begin with a header"):
        read("who,did,what\n" + RING, "f.csv", "1,2,3")
    assert len(read("who,did,what\n" + RING, "f.csv", "who,did,what")) == 12
    assert len(read("head,relation,tail\nwho,did,what\n" + RING, "f.csv")) == 13


def test_a_first_row_of_header_words_whose_relation_recurs_needs_columns(read):
    content = "end\ttype\tstart\nx\ttype\ty\n"
    with pytest.raises(InputError, match="could be a header or data"):
        read(content)
    assert read(content, columns="1,2,3") == [("end", "type", "start"), ("x", "type", "y")]
    assert read(content, columns="start,type,end") == [("y", "type", "x")]
    assert read("head\trelation\ttail\na\trelation\tb") == [("a", "relation", "b")]


def test_a_header_in_other_words_is_reported(read):
    read("to,type,from\na,r,b\n", "f.csv")
    assert "'from' is the head, 'type' is the relation, 'to' is the tail" in read.notes


@pytest.mark.parametrize("columns", ["1", "0,1,2", "1,1,2", "1,2,3,4,5", "", "x,y,z"])
def test_a_bad_choice_of_columns_is_refused(read, columns):
    with pytest.raises(InputError, match="columns"):
        read("a\tr\tb\n", columns=columns)


def test_a_duplicate_is_one_fact_and_is_reported(read):
    assert read("a\tr\tb\nb\tr\tc\na\tr\tb\n") == TWO
    assert "dropped 1 duplicate fact" in read.notes


names = st.text(st.sampled_from(list("ab ,;\"\t\n'é=")), min_size=1, max_size=6)


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=5, unique=True))
def test_whatever_the_csv_module_writes_is_read_back(read, facts):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("head", "relation", "tail"), *facts])
    assert read(text.getvalue(), "f.csv") == facts


def test_overlap_between_splits_is_reported_and_stays_on_one_side(tmp_path):
    write_splits(tmp_path, train="a r b / b r c", valid="a r b / a r c", test="a r c / c r a")
    source = read_source(tmp_path)
    assert source.splits == {"train": TWO, "valid": [("a", "r", "c")], "test": [("c", "r", "a")]}
    assert re.search(r"valid.tsv: left out 1 fact also in \S+train.tsv", source.report.remarks[0])
    assert re.search(r"test.tsv: left out 1 fact also in \S+valid.tsv", source.report.remarks[1])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.txt": "a\tr\tb", "valid.txt": ""}, "valid.txt holds no facts"),
        ({"train.txt": "\n", "valid.txt": "a\tr\tb"}, "train.txt holds no facts"),
        ({"valid.txt": "a\tr\tb"}, "has no train file"),
        ({"train.txt": "a\tr\tb", "my_test.tab": ""}, "has no test file, but has my_test.tab"),
        ({"train.txt": "a\tr\tb", "train.csv": "a,r,b"}, "two train files"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_source(tmp_path)


def test_other_files_in_a_folder_are_reported_only_if_they_resemble_a_split(tmp_path):
    write_splits(tmp_path, train="a r b", train2="b r c", latest="c r d")
    source = read_source(tmp_path)
    assert source.splits == {"train": TWO[:1]}
    assert source.report.remarks == [f"{tmp_path}: read train.tsv, and not train2.tsv"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.tsv: No such file"):
        read_source(tmp_path / "nowhere.tsv")
