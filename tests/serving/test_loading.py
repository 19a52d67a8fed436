"""Suggestions in the files that a graph's own store loads."""

import csv
import io

import numpy as np
import pyoxigraph
import pytest

import linkwell
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.options import DataOptions
from linkwell_core.io.output.loading import Neo4j, Neptune, NTriples
from linkwell_core.io.summary import read_graph


def rows_of(text):
    return [*csv.reader(io.StringIO(text))]


def written(kind, reading, facts, base=None):
    vocabulary = Vocabulary.from_json(reading.vocabulary.to_json())  # as a bundle has it
    form, file = kind(vocabulary, facts, base), io.BytesIO()
    facts = facts[form.can_hold(facts)]
    form.write(file, facts, np.full(len(facts), 0.5, np.float32))
    return file.getvalue().decode()


def test_every_format_has_the_same_suggestions(labelled, tmp_path):
    expected = [
        (*row.values(),) for row in linkwell.suggest(labelled, top=30).select(range(3)).to_pylist()
    ]
    linkwell.suggest(labelled, top=30, out=tmp_path / "a.nt", base="https://example.org/")
    (store := pyoxigraph.Store()).load(path=tmp_path / "a.nt")
    loaded = {
        tuple(term.value.removeprefix("https://example.org/") for term in quad.triple)
        for quad in store
    }
    assert loaded == {*expected} and len(loaded) == 30
    for name in ("neo4j", "neptune"):
        linkwell.suggest(labelled, top=30, out=tmp_path / f"{name}.csv", format=name)
        assert linkwell.inspect(tmp_path / f"{name}.csv", out=tmp_path / f"{name}.tsv").facts == {
            "train": 30
        }
        assert [
            (*line.split("\t"),) for line in (tmp_path / f"{name}.tsv").read_text().splitlines()[1:]
        ] == expected


def test_rdf_keeps_its_iris_and_leaves_out_blank_nodes(tmp_path):
    lines = [
        "<http://a.org/é?x=1#y> <http://a.org/p> <urn:b> .\n",
        "_:c <http://a.org/p> <urn:b> .\n",
    ]
    (tmp_path / "g.nt").write_text("".join(lines))
    reading = read_graph(tmp_path / "g.nt", DataOptions())
    assert written(NTriples, reading, reading.train) == lines[0]


def test_neo4j_gets_its_id_spaces_back_and_no_id_is_changed(tmp_path):
    (tmp_path / "acted.csv").write_text(
        ":START_ID(Person),:END_ID(Film),:TYPE\n=1,Film:7,ACTED_IN\n"
    )
    (tmp_path / "knows.csv").write_text(":START_ID(Person),:END_ID(Person),:TYPE\n=1,2,KNOWS\n")
    reading = read_graph(tmp_path, DataOptions())
    assert rows_of(written(Neo4j, reading, reading.train[reading.train[:, 1] == 0])) == [
        [":START_ID(Person)", ":END_ID(Film)", ":TYPE", "probability:float"],
        ["=1", "Film:7", "ACTED_IN", "0.5"],
    ]
    with pytest.raises(linkwell.InputError, match="a file for each --relation"):
        written(Neo4j, reading, reading.train)


def test_a_name_that_only_looks_like_a_typed_id_stays_whole(tmp_path):
    (tmp_path / "g.csv").write_text('head,relation,tail\nGene:1,"r, s",Gene:2\n')
    reading = read_graph(tmp_path / "g.csv", DataOptions())
    assert rows_of(written(Neo4j, reading, reading.train))[1][:3] == ["Gene:1", "Gene:2", "r, s"]
    titles, row = rows_of(written(Neptune, reading, reading.train))
    assert (titles[:4], row[1:4]) == (
        ["~id", "~from", "~to", "~label"],
        ["Gene:1", "Gene:2", "r, s"],
    )


def test_a_two_way_suggestion_is_written_both_ways(trained_bundle, tmp_path):
    rows = linkwell.suggest(trained_bundle, top=300).to_pylist()
    expected = {(row["head"], row["tail"], row["relation"]) for row in rows}
    expected |= {(row["tail"], row["head"], row["mirror"]) for row in rows if row["mirror"]}
    linkwell.suggest(trained_bundle, top=300, out=tmp_path / "a.csv", format="neptune")
    _, *edges = rows_of((tmp_path / "a.csv").read_text())
    assert {tuple(edge[1:4]) for edge in edges} == expected
    assert len({edge[0] for edge in edges}) == len(edges) > len(rows)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.nt", {}, "give one to put before such names"),
        ("a.nt", {"base": "no iri"}, "is no IRI"),
        ("a.tsv", {"format": "neo4j"}, "ends in .csv"),
        ("a.csv", {"format": "gremlin"}, "must be one of"),
        ("a.csv", {"format": "neptune", "explain": True}, "leave out --explain"),
    ],
)
def test_what_cannot_be_loaded_is_refused_and_nothing_is_written(
    labelled, tmp_path, name, options, cause
):
    with pytest.raises(linkwell.InputError, match=cause):
        linkwell.suggest(labelled, out=tmp_path / name, **options)
    assert not [*tmp_path.iterdir()]
