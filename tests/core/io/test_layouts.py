"""Layouts that users of similar tools bring: each gives its graph, or the option that would."""

import bz2
import csv
import gzip
import json
import lzma
import os
import re
import shlex
import shutil
import sys
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pyoxigraph
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkwell
from linkwell import InputError
from linkwell_core.io.opening import files
from linkwell_core.io.opening.inputs import as_input
from linkwell_core.io.options import DataOptions
from linkwell_core.io.summary import read_graph
from support import run_cli

GRAPH = [
    *((f"p{n}", "lives_in", f"town{n % 7}") for n in range(30)),
    *((f"p{n}", "works_at", f"firm{n % 5}") for n in range(30)),
    *((f"town{n}", "part_of", f"land{n % 3}") for n in range(7)),
    *((f"firm{n}", "based_in", f"town{n}") for n in range(5)),
]
ENTITIES = sorted({name for fact in GRAPH for name in fact[::2]})
RELATIONS = sorted({fact[1] for fact in GRAPH})
NUMBERED = [
    (str(ENTITIES.index(h)), str(RELATIONS.index(r)), str(ENTITIES.index(t))) for h, r, t in GRAPH
]
PAIRS = [(f"u{a}", f"u{(a * a + b) % 30}") for a in range(30) for b in (1, 2, 3)]
TYPED = [
    (kind, str(n), "binds", other, str((n + 1) % 10))
    for kind, other in (("drug", "gene"), ("gene", "disease"))
    for n in range(10)
]


def text_of(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pyarrow.parquet.write_table(content, path)
        else:
            text = (
                text_of(content, "," if ".csv" in name else "\t")
                if isinstance(content, list)
                else content
            )
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


def read(data, **options):
    return read_graph(as_input(data), DataOptions.of(**options))


def facts_in(data, **options):
    return [*read(data, **options).source.splits["train"]]


def advised(data):
    """The facts that the first option in the refusal gives."""
    with pytest.raises(InputError, match="--columns") as refusal:
        read(data)
    return facts_in(
        data, columns=shlex.split(re.search(r"--columns ('.*?'|[\w,]+)", str(refusal.value))[1])[0]
    )


def table_of(rows, names=("head", "relation", "tail")):
    return pa.table([*map(list, zip(*rows, strict=True))], names)


def ntriples(facts):
    return "".join(f"<urn:{h}> <urn:{r}> <urn:{t}> .\n" for h, r, t in facts)


@pytest.mark.parametrize("graph", [GRAPH, NUMBERED], ids=["names", "numbers"])
@pytest.mark.parametrize("order", [(0, 2, 1), (1, 0, 2)])
@pytest.mark.parametrize("header", [[], [("head", "relation", "tail")]])
def test_a_relation_in_another_column_is_refused_with_the_option_that_fits(
    save, graph, order, header
):
    assert advised(save("f.tsv", header + [[fact[at] for at in order] for fact in graph])) == graph


def test_a_graph_with_more_relations_than_entities_is_not_doubted(save):
    drawn = sorted(
        {*map(tuple, np.random.default_rng(0).integers([12, 50, 12], size=(900, 3)).tolist())}
    )
    for prefixes in (("e", "r", "e"), ("", "", "")):
        facts = [tuple(f"{a}{b}" for a, b in zip(prefixes, row, strict=True)) for row in drawn]
        assert facts_in(save("f.tsv", facts)) == facts


@pytest.mark.parametrize("weight", [lambda n: f"0.{n}", lambda n: n % 4 + 1, lambda n: 10**9 + n])
@pytest.mark.parametrize("prefix", ["u", ""])
def test_weights_are_not_taken_for_entities(save, weight, prefix):
    pairs = [(prefix + a[1:], prefix + b[1:]) for a, b in PAIRS]
    path = save("f.csv", [(*pair, weight(n)) for n, pair in enumerate(pairs)])
    with pytest.raises(InputError, match="--columns 1,2 makes an edge list"):
        read(path)
    assert facts_in(path, columns="1,2") == [(a, "f", b) for a, b in pairs]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("knows.csv", PAIRS),
        ("knows.csv", [("source", "target"), *PAIRS]),
        ("knows.csv", [("Source", "Target", "Weight"), *((*pair, 3) for pair in PAIRS)]),
        ("knows.txt", "# Directed graph\n# Nodes: 30\n# FromNodeId\tToNodeId\n" + text_of(PAIRS)),
        ("knows.txt", "% sym unweighted\n" + text_of(PAIRS, " ")),
        ("knows.csv", [(":START_ID", ":END_ID"), *PAIRS]),
        ("knows.csv", [("~id", "~from", "~to"), *((n, *pair) for n, pair in enumerate(PAIRS))]),
    ],
)
def test_an_edge_list_is_a_graph_of_one_relation(save, name, content):
    assert facts_in(save(name, content)) == [(a, "knows", b) for a, b in PAIRS]
    assert facts_in(save(name, content), relation="met") == [(a, "met", b) for a, b in PAIRS]


def test_names_beside_amounts_are_not_an_edge_list(save):
    with pytest.raises(InputError, match="column 2 holds amounts or dates"):
        read(save("f.csv", [(a, n / 7) for n, (a, _) in enumerate(PAIRS)]))


def test_one_more_column_of_a_few_words_is_the_relation(save):
    rows = [(h, t, r, n / 7) for n, (h, r, t) in enumerate(GRAPH)]
    assert facts_in(save("f.csv", [("from", "to", "how", "cost"), *rows])) == GRAPH
    rows = [(h, t, r, "ab"[n % 2]) for n, (h, r, t) in enumerate(GRAPH)]
    assert advised(save("f.csv", [("from", "to", "how", "colour"), *rows])) == GRAPH


@pytest.mark.parametrize(
    "extra",
    [
        lambda n, f: (*f, f"2020-01-{n % 28 + 1:02}"),
        lambda n, f: (n, *f),
        lambda n, f: (*f, "imported"),
        lambda n, f: (f"row{n}", *f, n / 9),
    ],
)
def test_advice_for_more_columns_is_worked_out_from_the_file(save, extra):
    assert advised(save("f.tsv", [extra(*own) for own in enumerate(GRAPH)])) == GRAPH


@pytest.mark.parametrize(
    ("header", "true", "false"),
    [
        ([("subject", "predicate", "object", "negated")], "", "True"),
        ([("head", "relation", "tail", "label")], 1, 0),
        ([("head", "relation", "tail", "qualifier")], "", "NOT|enables"),
        ([], 1, -1),
    ],
)
@pytest.mark.parametrize("columns", [None, "1,2,3"])
def test_false_rows_are_set_aside_and_counted(save, header, true, false, columns):
    rows = [(*fact, false if n % 4 == 1 else true) for n, fact in enumerate(GRAPH)]
    reading = read(save("f.tsv", header + rows), columns=columns)
    assert reading.source.splits["train"] == [f for n, f in enumerate(GRAPH) if n % 4 != 1]
    assert "set aside 18 rows" in reading.summary.notes[0]


def test_a_stray_word_among_verdicts_is_refused_with_its_line(save):
    rows = [(*fact, "unsure" if n == 9 else n % 3 > 0) for n, fact in enumerate(GRAPH)]
    with pytest.raises(InputError, match="line 11 has 'unsure'"):
        read(save("f.tsv", [("head", "relation", "tail", "correct"), *rows]))


def test_false_rows_leave_held_out_files_and_edge_lists_too(save, tmp_path):
    save("d/train.txt", GRAPH[2:])
    save("d/test.txt", [(*GRAPH[0], 1), (*GRAPH[1], -1)])
    assert read(tmp_path / "d").source.splits["test"] == GRAPH[:1]
    rows = [("source", "target", "label"), *((*pair, n % 2) for n, pair in enumerate(PAIRS))]
    assert facts_in(save("f.csv", rows)) == [(a, "f", b) for a, b in PAIRS[1::2]]


def test_a_column_that_could_change_a_rows_meaning_is_never_dropped_in_silence(save, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_SIZE", 200)  # so that no false row is among the first
    path = save(
        "f.csv",
        [("head", "relation", "tail", "flag"), *((*f, n < 60) for n, f in enumerate(GRAPH))],
    )
    assert advised(path) == GRAPH[:60]
    assert "whatever 'flag' says" in read(path, columns="head,relation,tail").summary.warnings[0]
    path = save(
        "f.csv",
        [("head", "relation", "tail", "effect"), *((*f, "+-"[n % 2]) for n, f in enumerate(GRAPH))],
    )
    assert "whatever 'effect' says" in read(path).summary.warnings[0]


def test_ids_that_repeat_across_types_are_kept_apart(save):
    reading = read(save("f.csv", [("head_type", "head", "relation", "tail_type", "tail"), *TYPED]))
    assert reading.source.splits["train"] == [
        (f"{a}:{h}", r, f"{b}:{t}") for a, h, r, b, t in TYPED
    ]
    assert reading.summary.types == {"disease": 10, "drug": 10, "gene": 10}


def test_an_entity_with_two_roles_stays_one(save):
    rows = [
        ("buyer", a.replace("u", "Ann "), "pays", "seller", b.replace("u", "Ann "))
        for a, b in PAIRS
    ]
    summary = read(
        save("f.csv", [("head_type", "head", "relation", "tail_type", "tail"), *rows])
    ).summary
    assert (summary.entities, "read as one entity" in summary.warnings[0]) == (30, True)


@pytest.mark.parametrize("columns", [None, "x_index,relation,y_index", "x_id,relation,y_id"])
def test_labels_join_on_the_column_that_fits_the_graph(save, columns):
    def node(kind, number):
        return (
            10 * ["disease", "drug", "gene"].index(kind) + int(number),
            number,
            kind,
            f"{kind} no. {number}",
        )

    titles = [
        "relation",
        *(f"{end}_{own}" for end in "xy" for own in ("index", "id", "type", "name")),
    ]
    edges = save("kg.csv", [titles, *((r, *node(a, h), *node(b, t)) for a, h, r, b, t in TYPED)])
    nodes = [node(kind, str(n)) for kind in ("disease", "drug", "gene") for n in range(10)]
    labels = save(
        "n.csv",
        [
            ("node_index", "node_id", "node_type", "node_name"),
            *((*own[:3], own[3].upper()) for own in nodes),
        ],
    )
    for options, case in (({}, str.lower), ({"labels": labels}, str.upper)):
        reading = read(edges, columns=columns, **options)
        shown, types = reading.vocabulary.entities.shown, reading.vocabulary.types
        assert [(shown(h), shown(t)) for h, _, t in reading.train] == [
            (case(f"{a} no. {h}"), case(f"{b} no. {t}")) for a, h, _, b, t in TYPED
        ]
        assert {shown(at)[:4] for at in types.members[types.names.id("gene")]} == {case("gene")}


def test_entities_and_relations_are_labelled_apart(save, tmp_path):
    entities, relations = [*enumerate(ENTITIES)], [*enumerate(RELATIONS)]
    facts, _ = save("f.tsv", NUMBERED), save("both/relations.dict", relations)
    save("both/entities.dict", entities)
    for labels, labelled in (
        (save("e.dict", entities), (ENTITIES[1], "1")),
        (save("r.dict", relations), ("1", RELATIONS[1])),
        (save("er.dict", entities + relations), (ENTITIES[1], RELATIONS[1])),
        (save("re.dict", relations + entities), (ENTITIES[1], RELATIONS[1])),
        (tmp_path / "both", (ENTITIES[1], RELATIONS[1])),
    ):
        names = read(facts, labels=labels).vocabulary
        names = type(names).from_json(names.to_json())
        assert (
            tuple(own.shown(own.id("1")) for own in (names.entities, names.relations)) == labelled
        )


def test_the_first_label_is_shown_and_the_others_find_it(save):
    labels = save("l.txt", [("p1", "Ann", "Annie", "Nan"), ("p2", "Bo"), ("p3", "Cy", "Cyrus")])
    names = read(save("f.tsv", GRAPH), labels=labels).vocabulary.entities
    assert [names.shown(names.id(own)) for own in ("Nan", "Bo", "Cyrus")] == ["Ann", "Bo", "Cy"]


def test_kgtk_has_a_header_and_its_literals_are_attributes(save):
    literals = [
        ("p1", "label", "'Ann'@en"),
        ("p1", "born", "^1990-05-01T00:00:00Z/11"),
        ("p1", "height", "+1.7Q11573"),
        ("p1", "motto", '"Go"'),
    ]
    reading = read(save("f.tsv", [("node1", "label", "node2"), *GRAPH, *literals]))
    assert (reading.source.splits["train"], reading.vocabulary.entities.labels) == (
        GRAPH,
        {"p1": ["Ann"]},
    )
    assert [(*row.values(),)[1:4] for row in reading.attributes.to_pylist()] == [
        ("born", "date", "1990-05-01T00:00:00Z"),
        ("height", "number", "+1.7"),
        ("label", "text", "Ann"),
        ("motto", "text", "Go"),
    ]


def test_comments_above_the_data_are_passed_over_and_a_later_one_may_be_a_name(save):
    assert facts_in(save("f.tsv", "# made, by hand\n#v2\n" + text_of(GRAPH))) == GRAPH
    facts = [*GRAPH[:9], ("#p1", "lives_in", "town3"), *GRAPH[9:]]
    reading = read(save("f.tsv", text_of(facts) + "# the end\n"))
    assert reading.source.splits["train"] == facts
    assert "line 10 begins with #" in reading.summary.warnings[0]


@pytest.mark.parametrize(
    "twin", ["Le\u00a0Mans", "Le Mans ", "Le  Mans", "Le\u200b Mans", "le mans"]
)
def test_names_that_look_the_same_stay_two_with_a_warning(save, twin):
    lines = [json.dumps([name, "lives_in", "town1"]) for name in ("Le Mans", twin)]
    summary = read(save("f.jsonl", "\n".join(lines))).summary
    assert (summary.entities, "2 entity names differ" in summary.warnings[0]) == (3, True)


def test_a_kgx_folder_has_nodes_and_edges_and_its_predicate_is_the_relation(save, tmp_path):
    edges = [(f"e{n}", *fact, "RO:1") for n, fact in enumerate(GRAPH)]
    save("g/g_edges.tsv", [("id", "subject", "predicate", "object", "relation"), *edges])
    save("g/g_nodes.tsv", [("id", "category", "name", "age"), ("p1", "Thing|Person", "Ann", 40)])
    listed = save(
        "n.jsonl", '{"id": "p1", "category": ["Thing", "Person"], "name": "Ann", "age": 40}'
    )
    for reading in (read(tmp_path / "g"), read(tmp_path / "g" / "g_edges.tsv", labels=listed)):
        assert reading.source.splits["train"] == GRAPH
        assert (reading.summary.types, reading.summary.labelled) == ({"Person": 1, "Thing": 1}, 1)
        assert reading.summary.attributes["age (number)"] == 1


@pytest.mark.parametrize(
    "export",
    [
        {
            "K-header.csv": ":START_ID,:END_ID,:TYPE\n",
            "K-part000.csv": "1,2,K\n",
            "P-header.csv": "id:ID,name,:LABEL,age:int\n",
            "P-part000.csv": "1,Ann,P,40\n2,Bo,P,\n",
        },
        {
            "K.csv": ":START_ID,:END_ID\n1,2\n",
            "p.csv": "id:ID,name,:LABEL,age:int\n1,Ann,P,40\n2,Bo,P,\n",
        },
        {
            "all.csv": "_id:id,_labels:label,name,age:long,_start:id,_end:id,_type:label,name\n"
            "1,:P,Ann,40,,,,\n2,:P,Bo,,,,,\n,,,,1,2,K,since\n"
        },
        {
            "nodes/P-1.csv": "~id,~label,name:string,age:int\n1,P,Ann,40\n2,P,Bo,\n",
            "edges/K-1.csv": "~id,~label,~from,~to\n9,K,1,2\n",
            "config.json": "{}",
        },
    ],
    ids=["header files", "no type", "APOC with types and two names", "neptune-export"],
)
def test_other_exports_of_graph_databases(save, tmp_path, export):
    for name, text in export.items():
        save(name, text)
    summary = read(tmp_path).summary
    assert (summary.first_facts, summary.types) == ([("Ann", "K", "Bo")], {"P": 2})
    assert summary.attributes["age (number)"] == 1


@pytest.mark.parametrize(
    "edges",
    [
        ":START_ID,:TYPE,:END_ID\naa11,K,bb11\n",
        ":START_ID,:START_ID,:TYPE,:END_ID,:END_ID\naa,11,K,bb,11\n",
    ],
)
def test_a_composite_id_is_all_of_its_columns(save, tmp_path, edges):
    save("n.csv", ":ID,:ID,name\naa,11,Ann\nbb,11,Bo\n")
    assert read(save("e.csv", edges).parent).summary.first_facts == [("Ann", "K", "Bo")]


@pytest.mark.parametrize(("suffix", "own"), [(".nt", "_:b0"), (".ttl", "<#me>"), (".ttl", "_:b0")])
def test_blank_nodes_and_relative_iris_are_local_to_their_file(save, suffix, own):
    paths = [
        save(f"d/{name}{suffix}", f"{own} <urn:r> <urn:{name}> .\n{own} <urn:s> <urn:x> .\n")
        for name in "ab"
    ]
    for data in (paths, paths[0].parent):
        assert len({fact.head for fact in facts_in(data)}) == 2


def test_a_bad_line_of_a_dump_is_set_aside_and_counted(save):
    reading = read(
        save("f.nt", ntriples(GRAPH[:9]) + "<urn:a b> <urn:r> <urn:c> .\n" + ntriples(GRAPH[9:]))
    )
    assert len(reading.train) == len(GRAPH)
    assert re.search("set aside 1 invalid line.*line 10", reading.summary.notes[0])


@pytest.mark.parametrize("suffix", ["nq", "rdf", "owl", "jsonld", "trig"])
def test_every_rdf_syntax_is_read_and_literals_keep_their_types(save, suffix):
    text = ntriples(GRAPH).replace("urn:", "http://x.test/")
    text += (
        '<http://x.test/p1> <http://x.test/age> "40"^^<http://www.w3.org/2001/XMLSchema#integer> .'
    )
    syntax = pyoxigraph.RdfFormat.from_extension(suffix.replace("owl", "rdf"))
    written = pyoxigraph.serialize(
        pyoxigraph.parse(text, pyoxigraph.RdfFormat.N_TRIPLES), format=syntax
    )
    reading = read(save(f"f.{suffix}", written))
    assert [tuple(name[14:] for name in fact) for fact in reading.source.splits["train"]] == GRAPH
    assert reading.summary.attributes == {"http://x.test/age (number)": 1}


def test_parts_are_one_table_and_folders_can_be_splits(save, tmp_path):
    for name, rows in (
        ("valid.parquet/part-00000-c000.snappy", GRAPH[:2]),
        ("valid.parquet/part-00001-c000.snappy", GRAPH[2:4]),
        ("test.parquet/part-0", GRAPH[4:6]),
        ("train", GRAPH[6:]),
    ):
        save(f"spark/{name}.parquet", table_of(rows))
    save("spark/valid.parquet/_SUCCESS", "")
    for name, rows in (
        ("validation-00000-of-00001", GRAPH[:4]),
        ("test-00000-of-00001", GRAPH[4:6]),
        ("train-00000-of-00002", GRAPH[6:9]),
        ("train-00001-of-00002", GRAPH[9:]),
    ):
        save(f"hub/data/{name}.parquet", table_of(rows))
    save("hub/README.md", "# A graph")
    for folder in ("spark", "hub"):
        assert read(tmp_path / folder).source.splits == {
            "train": GRAPH[6:],
            "valid": GRAPH[:4],
            "test": GRAPH[4:6],
        }
    assert facts_in(tmp_path / "spark" / "valid.parquet") == GRAPH[:4]


def test_uuids_and_dictionaries_are_names(save):
    ids = [uuid.UUID(int=n) for n in range(3)]
    ends = [pa.array([own.bytes for own in part], pa.uuid()) for part in (ids[:2], ids[1:])]
    table = pa.table(
        {"head": ends[0], "relation": pa.array("rs").dictionary_encode(), "tail": ends[1]}
    )
    assert facts_in(save("f.parquet", table)) == [
        (str(ids[0]), "r", str(ids[1])),
        (str(ids[1]), "s", str(ids[2])),
    ]


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_openke_is_read_in_its_order_and_by_name(save, tmp_path, separator):
    path = save(
        "d/train2id.txt",
        f"{len(GRAPH)}\n" + text_of([(h, t, r) for h, r, t in NUMBERED], separator),
    )
    assert facts_in(path) == NUMBERED
    for kind, names in (("entity", ENTITIES), ("relation", RELATIONS)):
        save(f"d/{kind}2id.txt", [[len(names)], *((name, at) for at, name in enumerate(names))])
    assert facts_in(tmp_path / "d") == GRAPH


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_read_with_the_option_that_the_refusal_names(save, encoding):
    path = save("f.txt", text_of(facts := [*GRAPH, ("Zoë", "lives_in", "town1")]).encode(encoding))
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        read(path)
    assert facts_in(path, encoding=encoding) == facts
    with pytest.raises(InputError, match="'klingon' is no encoding"):
        read(path, encoding="klingon")


def test_a_key_of_its_own_on_each_line_takes_no_column_for_each(save):
    lines = (
        json.dumps({"head": f"a{n}", "relation": "r", "tail": "b", f"key{n}": n})
        for n in range(8000)
    )
    summary = read(save("f.jsonl", "\n".join(lines))).summary
    assert (summary.facts, summary.notes[0][-3:]) == ({"train": 8000}, "...")


def test_several_files_make_one_graph_and_a_stray_table_is_refused(save, tmp_path):
    paths = [
        save(f"d/{relation}.csv", [fact[::2] for fact in GRAPH if fact[1] == relation])
        for relation in RELATIONS
    ]
    assert sorted(facts_in(paths)) == sorted(GRAPH)
    with pytest.raises(InputError, match="list the files to read"):
        read(tmp_path / "d")
    splits = read([save("test.tsv", GRAPH[:3]), save("train.tsv", GRAPH[3:])]).source.splits
    assert splits == {"train": GRAPH[3:], "test": GRAPH[:3]}


def test_new_facts_in_another_order_are_refused_and_guarded_names_come_back(
    reranked, save, tmp_path
):
    with pytest.raises(InputError, match="--columns 1,3,2"):
        linkwell.update(
            reranked / "run", save("f.tsv", [("person1", "city2", "lives_in")]), out=tmp_path / "r"
        )
    names = read(save("g.tsv", [("@ann", "r", "=b")])).vocabulary.entities
    assert [names.id("'@ann"), names.id("'=b")] == [names.id("@ann"), names.id("=b")]


def test_inspect_needs_no_torch_and_train_begins_with_the_same(save, tmp_path):
    path = save("f.csv", [("to", "from", "type", "note"), *((t, h, r, "x") for h, r, t in GRAPH)])
    save("blocked/torch.py", "raise ImportError")
    printed = run_cli(
        "inspect",
        path,
        "--out",
        tmp_path / "o.tsv",
        env={"PYTHONPATH": os.pathsep.join([str(tmp_path / "blocked"), *sys.path])},
    ).stdout
    assert "'from' is the head, 'type' is the relation, 'to' is the tail" in printed
    assert "First facts: (p0, lives_in, town0)" in printed
    assert re.search(r"30  lives_in.*not used: 'note'", printed, re.DOTALL)
    assert facts_in(tmp_path / "o.tsv") == GRAPH
    trained = run_cli("train", path, "--out", tmp_path / "run", "--epochs", 1, "--model", "complex")
    assert printed.partition("Set aside")[0] in trained.stderr


def _written(folder, facts, layout, order, packing):
    titles = [("head", "relation", "tail")[at] for at in order]
    rows = [[fact[at] for at in order] for fact in facts]
    path = folder / f"facts.{layout.split()[0]}"
    if layout == "parquet":
        pyarrow.parquet.write_table(table_of(rows, titles), path)
    elif layout == "parquet parts":
        path.mkdir()
        for at, row in enumerate(rows):
            pyarrow.parquet.write_table(table_of([row], titles), path / f"part-{at:05}.parquet")
    elif layout == "jsonl":
        path.write_text(
            "".join(json.dumps(dict(zip(titles, row, strict=True))) + "\n" for row in rows)
        )
    else:
        titles = (
            [(":START_ID", ":TYPE", ":END_ID")[at] for at in order] if "neo4j" in layout else titles
        )
        with path.open("w", encoding="utf-8", newline="") as file:
            delimiter = {"csv ;": ";", "tsv": "\t"}.get(layout, ",")
            csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([titles, *rows])
    if packing in ("zip", "gztar"):
        return shutil.make_archive(folder.with_name("packed"), packing, folder)
    if packing and "parquet" not in layout:
        packer = {"gz": gzip, "bz2": bz2, "xz": lzma}[packing]
        (packed := folder / f"{path.name}.{packing}").write_bytes(
            packer.compress(path.read_bytes())
        )
        return packed
    return path


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(*[st.text("ab7 ,;\"'é#|東", min_size=1, max_size=5)] * 3),
        min_size=1,
        max_size=8,
        unique=True,
    ),
    st.sampled_from(["csv", "csv ;", "csv neo4j", "tsv", "jsonl", "parquet", "parquet parts"]),
    st.permutations(range(3)),
    st.sampled_from([None, "gz", "bz2", "xz", "zip", "gztar"]),
    st.sampled_from([40, 2**20]),
)
def test_a_graph_written_in_any_layout_reads_back_the_same(
    tmp_path_factory, facts, layout, order, packing, block
):
    (folder := tmp_path_factory.mktemp("any") / "graph").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_BLOCK_SIZE", block)
        assert facts_in(_written(folder, facts, layout, order, packing)) == facts
