"""What each attribute is taken for, and how its values are read."""

import numpy as np
import pytest

from described import WORDS
from linkwell_core.io.options import DataOptions
from linkwell_core.side.columns import Column
from linkwell_core.side.words import Passage, readable_words
from linkwell_training.data.dataset import load_dataset
from linkwell_training.side.describing import Description
from support import write_facts


def described(tmp_path, header, row, count=60):
    facts = [(f"e{n}", "next", f"e{(n + 1) % 60}") for n in range(60)]
    labels = write_facts(
        tmp_path / "labels.tsv", [header, *((f"e{n}", *row(n)) for n in range(count))]
    )
    return load_dataset(write_facts(tmp_path / "facts.tsv", facts), 0, DataOptions(labels=labels))


def test_each_attribute_is_taken_for_what_it_holds(tmp_path):
    columns = {
        "Latitude": lambda n: f"{n}.5",
        "Longitude": lambda n: f"-{n}.25",
        "born": lambda n: f"{1900 + n}-03-01",
        "height": lambda n: f"{n * n}",
        "shop_id": lambda n: f"{1000 + n}",
        "constant": lambda n: "7",
        "colour": lambda n: ["red", "blue"][n % 2],
        "code": lambda n: WORDS[n].upper(),
        "notes": lambda n: " ".join(WORDS[n : n + 3]),
    }
    dataset = described(tmp_path, ["id", *columns], lambda n: [own(n) for own in columns.values()])
    schema = Description(dataset).schema
    assert {column.title: column.kind for column in schema.columns} == {
        "Latitude, Longitude": "place",
        "born": "date",
        "height": "number",
        "colour": "category",
    }
    assert schema.texts == ("notes", "description")


def test_types_that_are_facts_are_no_attribute(tmp_path):
    """Or a held-out type would be known from its own attribute."""
    rows = (f"<x:e{n}> a <x:kind{n % 3}> ; <x:next> <x:e{n + 1}> ." for n in range(90))
    (tmp_path / "graph.ttl").write_text("\n".join(rows))
    dataset = load_dataset(tmp_path / "graph.ttl", 0)
    assert len(dataset.vocabulary.types.members) == 3 and not Description(dataset).schema.columns
    typed = described(tmp_path, ["id", "type"], lambda n: [f"kind{n % 3}"])
    assert [column.title for column in Description(typed).schema.columns] == ["type"]


@pytest.mark.parametrize(("count", "entities"), [(63, 63), (500, 60)])
def test_described_entities_need_no_fact_unless_the_file_is_a_catalogue(tmp_path, count, entities):
    dataset = described(tmp_path, ["id", "label", "description"], lambda n: ["x", "y"], count)
    assert len(dataset.vocabulary.entities) == entities


def test_a_label_alone_makes_no_entity(tmp_path):
    assert len(described(tmp_path, ["id", "label"], lambda n: ["x"], 63).vocabulary.entities) == 60


@pytest.mark.parametrize(
    "text",
    [
        "48.86, 2.35",
        "(48.86;2.35)",
        "POINT(2.35 48.86)",
        "<http://www.opengis.net/def/crs/OGC/1.3/CRS84> Point(2.35 48.86)",
        "{latitude:48.86, longitude:2.35}",
        "point({srid: 4326, longitude: 2.35, latitude: 48.86})",
    ],
)
def test_a_place_reads_the_same_however_it_is_written(text):
    column = Column("place", ("at",))
    paris, london = np.array([column.parsed(own) for own in (text, "51.51, -0.13")])
    assert column.shown(paris) == "48.86, 2.35"
    assert column.compared(paris, np.linalg.norm(paris - london)) == "343 km apart"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("place", "95, 2"),
        ("place", "Paris"),
        ("number", "inf"),
        ("number", "1e40"),
        ("date", "2020-13-45"),
    ],
)
def test_an_impossible_value_counts_as_missing(kind, text):
    assert np.isnan(Column(kind, ("a",)).parsed(text)).all()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("https://schema.org/birthPlace", "birth Place"),
        ("http://dbpedia.org/resource/S%C3%A3o_Paulo", "São Paulo"),
        ("concept_athlete_kris_draper", "concept athlete kris draper"),
        ("/m/06rf7", ""),
        ("Q42", ""),
        ("00260881", ""),
    ],
)
def test_only_the_words_of_a_name_are_read(name, words):
    assert " ".join(readable_words(name)) == words


def test_a_passage_has_the_label_then_the_synonyms_then_the_rest_once():
    values = {"name": ["stool"], "description": ["a seat"], "code": ["S1"]}
    passage = Passage.of("n1", ["stool", "perch"], values, ["name", "description"])
    assert str(passage) == "stool: perch; a seat"
