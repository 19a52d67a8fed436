"""Every way in but delimited text: JSONL, Parquet, frames, RDF, graph exports and labels."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from linkwell_core.errors import InputError
from linkwell_core.graph.vocabulary import Names
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.io.options import DataOptions, ReadOptions
from linkwell_core.io.pairs import read_pairs
from linkwell_core.io.sources import read_source
from linkwell_training.data.dataset import load_dataset

TWO = [("a", "r", "007"), ("007", "r", "c")]
TURTLE = """@prefix : <urn:x:> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:a a :Town ; rdfs:label "Lyon"@fr, "Lyons"@en ; :size 5 ; :in :b.v1.2, [ :in :c ] .
"""


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def facts_in(data, columns=None):
    return read_source(as_input(data), ReadOptions(columns=columns)).splits["train"]


@pytest.mark.parametrize(
    "text",
    [
        '{"head": "a", "relation": "r", "tail": "007"}\n'
        '{"tail": "c", "head": "007", "relation": "r"}',
        '\ufeff{"Subject": "a", "Predicate": "r", "Object": "007", "meta": {"x": [1]}}\r\n\r\n'
        '{"Subject": "007", "Predicate": "r", "Object": "c", "late": true}\r\n',
        '["a", "r", "007"]\n["007", "r", "c"]\n',
    ],
    ids=["objects", "saved", "lists"],
)
def test_jsonl_reads_like_a_table(save, text):
    assert facts_in(save("f.jsonl", text)) == TWO
    assert facts_in(save("f.jsonl.gz", gzip.compress(text.encode()))) == TWO


def test_a_json_number_stays_as_written_and_a_row_may_repeat_the_keys(save):
    lines = '{"head": 7.0, "relation": "r", "tail": 1e3}\n'
    lines += '{"head": "head", "relation": "relation", "tail": "tail"}'
    assert facts_in(save("f.jsonl", lines)) == [("7.0", "r", "1e3"), ("head", "relation", "tail")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.jsonl", '{"head": "a", "relation": "r", "tail": null}', "line 1 has no tail"),
        ("f.jsonl", '{"head": "a", "relation": "r", "tail": ["b"]}', "tail that is neither"),
        ("f.jsonl", '{"head": "\\ud800", "relation": "r", "tail": "b"}', "head that is neither"),
        ("f.jsonl", '{"head": "a", "relation": "r", "tail": "b"}\n{"head"', "line 2 is not JSON"),
        ("f.jsonl", '{"x": "a", "y": "r", "z": "b"}', "has the columns 'x', 'y', 'z'"),
        ("f.jsonl", '{"source": "a", "type": "b", "weight": 1}', "has no tail column"),
        ("f.txt", "<urn:a>\t<urn:r>\t<urn:b> .", "looks like N-Triples"),
        ("f.csv", "Routes, exported, 2024\nhead,relation,tail\na,r,b", "line 2 is a header"),
        ("f.json", "[]", "one object a line"),
        ("f.xlsx", "PK", "save it as CSV"),
        ("f.parquet", "a,r,b", "as Parquet"),
        ("f.nt", "<urn:a> <urn:r> <urn:b> .\n<urn:a> <urn:r> b .", "N-Triples.*line 2"),
        ("f.nt", '<urn:a> <urn:r> "b" .', "holds no facts.*set aside 1 literal"),
        ("f.ttl.gz", "<a> <r> <b> .", "cannot read"),
        ("f.csv", "~id,~from,~to,~label\n1,a,,r", "line 2 has no tail"),
        ("f.csv", ":START_ID,:END_ID,:TYPE\na,b", "line 2 has no relation"),
        ("f.csv", ":START_ID,:END_ID,:TYPE\nRome, GA,b,r", "line 2 has 4 columns"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(save, name, text, message):
    with pytest.raises(InputError, match=message):
        facts_in(save(name, text))


def test_parquet_and_frames_read_alike(tmp_path):
    columns = {"tail": ["007", "c"], "head": ["a", "007"], "relation": ["r", "r"], "x": [[1], []]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "f.parquet")
    frame = pd.DataFrame(columns, index=["p", "q"]).astype({"relation": "category"})
    for data in (tmp_path / "f.parquet", columns, frame, pd.DataFrame(TWO)):
        assert facts_in(data) == TWO
    renamed = frame.set_axis(["c", "a", "b", "x"], axis=1)
    assert facts_in(renamed, "a,b,c") == facts_in(renamed, "2,3,1") == TWO


def test_a_frames_numbers_are_names_and_its_gaps_are_not():
    assert facts_in({"head": [1], "relation": ["r"], "tail": [2e10]}) == [("1", "r", "20000000000")]
    with pytest.raises(InputError, match="nor an exact number"):
        facts_in({"head": [1], "relation": ["r"], "tail": [2.0**60]})
    with pytest.raises(InputError, match="the data frame line 2 has no tail"):
        facts_in({"head": [1, 2], "relation": ["r", "r"], "tail": [2.0, float("nan")]})
    with pytest.raises(InputError, match="each hold one type"):
        facts_in(pd.DataFrame({"head": [1, "a"]}))


def test_pairs_come_from_a_frame_too():
    names = Names("entity", ["a", "b"])
    assert read_pairs(as_input({"right": ["a"], "left": ["b"]}), names, names).ids.tolist() == [
        [1, 0]
    ]


def test_rdf_gives_facts_labels_and_types_and_counts_its_literals(save):
    source = read_source(save("f.ttl", f"\ufeff{TURTLE}"))
    assert len(source.splits["train"]) == 4
    assert ("urn:x:a", "urn:x:in", "urn:x:b.v1.2") in source.splits["train"]
    assert source.descriptions.types == {"urn:x:a": ["urn:x:Town"]}
    labels = source.descriptions.short_names | source.descriptions.labels
    assert (labels["urn:x:a"], labels["urn:x:in"]) == (["Lyons", "Lyon"], ["in"])
    assert "set aside 3 literals" in source.report.remarks[0]


def test_an_anonymous_node_has_one_name_in_a_file_and_another_in_the_next(save):
    first, again, other = (facts_in(save("f.ttl", f"<#a> <r> [] . # {n}")) for n in (1, 1, 2))
    assert first == again
    assert (first[0].head, first[0].tail == other[0].tail) == (other[0].head, False)


def test_a_test_file_gives_no_types(save):
    save("d/train.nt", "<urn:a> <urn:r> <urn:b> .")
    folder = save("d/test.ttl", "<urn:a> a <urn:b> .").parent
    assert not read_source(folder).descriptions.types


@pytest.mark.parametrize(
    "files",
    [
        {
            "edges.csv": "~id,~from,~to,~label,dist:int\n9,1,2,route,5\n",
            "nodes.csv": "~id,~label,code:string,desc:string\n1,port;hub,LY,Lyon\n2,port,,\n",
        },
        {
            "a.csv": "Export\n\n:START_ID;:TYPE;:END_ID\n1;route;2\n",
            "b.csv": "key:ID,name,code,description,:LABEL\n1,Lyon,LY,A town,port;hub\n2,,,,port\n",
        },
        {
            "all.csv": '"_id","_labels","name","code","_start","_end","_type"\n'
            '"1",":port:hub","Lyon","LY",,,\n"2",":port","","",,,\n,,,,"1","2","route"\n'
        },
    ],
    ids=["Neptune", "Neo4j", "APOC"],
)
def test_a_graph_databases_export_gives_facts_labels_and_types(save, tmp_path, files):
    for name, text in files.items():
        save(name, text)
    source = read_source(tmp_path)
    assert source.splits == {"train": [("1", "route", "2")]}
    assert source.descriptions.labels == {"1": ["Lyon", "LY"]}
    assert source.descriptions.types == {"1": ["port", "hub"], "2": ["port"]}


def test_the_same_id_in_two_id_spaces_is_two_entities(save):
    path = save("f.csv", ":START_ID(Person),:END_ID(Film),:TYPE\n1,1,saw\n")
    assert facts_in(path) == [("Person:1", "saw", "Film:1")]


def test_an_export_with_a_file_that_has_no_header_is_refused(save, tmp_path):
    save("header.csv", ":START_ID,:END_ID,:TYPE\n")
    save("part.csv", "1,2,r\n")
    with pytest.raises(InputError, match=r"part\.csv has no node or edge header"):
        read_source(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.tsv", "a\tRome, GA\r\nzz\tNowhere\n"),
        ("l.csv", "My labels;\n\nName;ID;Notes\nRome, GA;a;x\n;;\n"),
        ("l.tsv", "Rome, GA\ta\n"),
        ("l.csv", 'name,label\na,"Rome, GA"\n'),
        ("l.csv", 'id,name,label\na,"Rome, GA",Town\n'),
        ("l.jsonl", '{"id": "a", "title": "Rome, GA"}'),
        ("l.csv", '~id,name:String\na,"Rome, GA"\n'),
    ],
)
def test_labels_as_people_save_them(save, name, text):
    dataset = load_dataset(save("f.tsv", "a\tr\tb\n"), 0, DataOptions(labels=save(name, text)))
    assert dataset.vocabulary.entities.labels == {"a": ["Rome, GA"]}


@pytest.mark.parametrize("header", ["entity,types", "code,Entity type", "mid,type"])
def test_a_file_of_types_gives_no_labels(save, header):
    labels = save("l.csv", f"{header}\na,town\n")
    described = load_dataset(
        save("f.tsv", "a\tr\tb\n"), 0, DataOptions(labels=labels)
    ).vocabulary.descriptions()
    assert (described.labels, described.types) == ({}, {"a": ["town"]})


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,Rome, GA\n", "line 1 has 3 columns"), ("Rome,z\n", "describes none"), ("", "no labels")],
)
def test_labels_that_would_be_misread_are_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(save("f.tsv", "a\tr\tb\n"), 0, DataOptions(labels=save("l.csv", text)))
