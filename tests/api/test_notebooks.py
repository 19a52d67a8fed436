"""Data frames in, tables out, and results that print in words."""

import pandas
import pyarrow.parquet
import pytest

import linkwell
from commands import run_here

FACTS = pandas.DataFrame({"head": ["person700", "nobody"], "relation": "lives_in", "tail": "city5"})


@pytest.mark.parametrize(
    ("verb", "data"),
    [
        (linkwell.predict, [FACTS.assign(tail=None)]),
        (linkwell.score, [FACTS]),
        (linkwell.suggest, []),
        (linkwell.embeddings, []),
    ],
    ids=lambda own: getattr(own, "__name__", ""),
)
def test_with_no_file_a_bulk_verb_returns_what_it_would_write(labelled, tmp_path, verb, data):
    verb(labelled, *data, out=tmp_path / "a.parquet")
    table = verb(labelled, *data)
    assert len(table) > 1
    assert table.to_pylist() == pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist()


def test_a_table_with_no_row_still_has_its_columns(labelled):
    table = linkwell.suggest(labelled, min_probability=0.995)
    assert (len(table), table.column_names[:4]) == (0, ["head", "relation", "tail", "probability"])


def test_results_show_what_their_commands_print(labelled, reranked):
    model, data = linkwell.load(labelled), reranked / "data"
    asked = "--head", "person700", "--relation", "lives_in", "--explain"
    for result, command in (
        (model.predict_tail("person700", "lives_in", explain=True), ("predict", labelled, *asked)),
        (model.find_entities("paris"), ("find", labelled, "paris")),
        (linkwell.inspect(data), ("inspect", data)),
        (linkwell.evaluate(labelled, data), ("evaluate", labelled, data)),
    ):
        assert f"{result!r}\n" == f"{result}\n" == run_here(*command).stdout


def test_a_single_query_can_go_to_a_file(labelled, tmp_path):
    asked = "--tail", "Städtchen 5", "--relation", "lives in", "-k", 3
    run_here("predict", labelled, *asked, "--out", tmp_path / "a.parquet")
    expected = linkwell.load(labelled).predict_head("city5", "lives_in", 3)
    written = pyarrow.parquet.read_table(tmp_path / "a.parquet")["entity"].to_pylist()
    assert written == [own.entity for own in expected]
