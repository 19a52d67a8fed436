import csv
import json
import tracemalloc

import numpy as np
import pyarrow.parquet
import pytest

import linkwell
from linkwell import Prediction, Query
from linkwell_core.io.output import writing as tables
from support import fixed_bundle

COLUMNS = ["head", "relation", "tail", "rank", "entity", "score", "probability", "error"]
TABLES = [".tsv", ".csv", ".parquet"]


def read_table(path):
    """Rows as dicts of text, read without linkwell."""
    if path.suffix == ".parquet":
        rows = pyarrow.parquet.read_table(path).to_pylist()
        return [{key: "" if v is None else v for key, v in row.items()} for row in rows]
    dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if path.suffix == ".tsv" else {}
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.fixture
def predict(tmp_path):
    def predict(bundle, queries, suffix, name="queries.tsv", **options):
        path, out = tmp_path / name, tmp_path / f"out{suffix}"
        path.write_bytes(queries if isinstance(queries, bytes) else queries.encode())
        predict.result = linkwell.predict(bundle, path, out=out, force=True, **options)
        return read_lines(out) if suffix == ".jsonl" else read_table(out)

    return predict


def pairs(line):
    return [Prediction(**prediction) for prediction in line["predictions"]]


def test_jsonl_has_a_line_for_each_query_in_order_with_errors_in_place(predict, world):
    lines = predict(
        world.path, b"e1\tr\nnobody\tr\n?\tr\te2\n\xff\tr\ne1\tr\te2\ne1\tr\t?\tx\n", ".jsonl", k=3
    )
    assert list(lines[0].items())[:3] == [("head", "e1"), ("relation", "r"), ("tail", None)]
    assert pairs(lines[0]) == world.expected(Query("e1", "r"), 3)
    assert pairs(lines[2]) == world.expected(Query(None, "r", "e2"), 3)
    errors = [line["error"] for line in lines if "predictions" not in line]
    starts = [
        "line 2: unknown entity 'nobody'",
        "line 4 is not UTF-8",
        "line 5: a query",
        "line 6 has 4",
    ]
    assert [error[: len(start)] for error, start in zip(errors, starts, strict=True)] == starts
    assert (predict.result.queries, predict.result.failed) == (6, 4)


@pytest.mark.parametrize("suffix", TABLES)
def test_tables_have_a_row_for_each_prediction(predict, world, suffix):
    queries = [Query(f"e{n % 7}", "r") for n in range(700)]
    text = "".join(f"{query.head},r\n" for query in queries) + '"no\tbody",r\n'
    *rows, bad = predict(world.path, text, suffix, "queries.csv", k=2)
    expected = {query: world.expected(query, 2) for query in set(queries)}
    assert list(bad) == COLUMNS
    assert [
        (r["head"], r["tail"], int(r["rank"]), (r["entity"], float(r["score"]))) for r in rows
    ] == [
        (query.head, "", rank, pair[:2])
        for query in queries
        for rank, pair in enumerate(expected[query], 1)
    ]
    assert (bad["relation"], bad["entity"]) == ("r", "")
    assert "unknown entity" in bad["error"]


@pytest.mark.parametrize(
    "text",
    [
        "e2,r\n",
        "e2,r,?\n",
        "id,head,relation\n1,e2,r\n",
        "e2;r;\r\n",
        "\ufeffRelation,Head\nr,e2",
        "Todo\n\nhead,relation,tail,x\ne2,r,,1\n",
    ],
)
def test_query_files_as_people_save_them_ask_the_same(predict, world, text):
    [line] = predict(world.path, text, ".jsonl", "queries.csv")
    assert pairs(line) == world.expected(Query("e2", "r"))


def test_a_header_of_relation_and_tail_asks_for_heads(predict, world):
    [line] = predict(world.path, "relation\ttail\nr\te2\n", ".jsonl")
    assert pairs(line) == world.expected(Query(None, "r", "e2"))


def test_a_row_of_header_words_and_an_overlong_row_fail_alone(predict, world):
    lines = predict(world.path, f"head\ttype\t?\n{'x' * 250_000}\tr\ne1\tr\n", ".jsonl")
    assert "unknown entity 'head'" in lines[0]["error"]
    assert "line 2 is longer than" in lines[1]["error"]
    assert [pairs(line) for line in lines[2:]] == [world.expected(Query("e1", "r"))]


def test_parquet_is_written_as_it_goes(predict, world, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_ROW_GROUP_BYTES", 200_000)
    assert len(predict(world.path, "e1\tr\n" * 2000, ".parquet")) == 20_000
    assert 1 < pyarrow.parquet.read_metadata(tmp_path / "out.parquet").num_row_groups < 8


def test_an_error_that_mentions_a_tab_stays_in_its_tsv_cell(predict, world):
    _, bad = predict(world.path, '"e1"\t"r"\n"e"2"\t"r"\n', ".tsv", k=1)
    assert list(bad) == COLUMNS
    assert "line 2 has a misplaced or unclosed quote" in bad["error"]


def test_a_label_with_a_tab_stays_in_its_tsv_cell_as_a_query_too(predict, trained_run, tmp_path):
    labels = {"id": ["Lyon"], "label": ["Ly\ton"]}
    bundle = linkwell.export(trained_run, tmp_path / "bundle", labels=labels).bundle
    [row] = predict(bundle, '{"head": "Ly\\ton", "relation": "currency"}', ".tsv", "q.jsonl", k=1)
    assert (row["head"], row["relation"], row["rank"]) == (r"Ly\ton", "currency", "1")


def test_an_unclosed_quote_does_not_swallow_later_queries(predict, world):
    lines = predict(world.path, 'e1,r\n"e2,r\ne3,r\ne4,r\n', ".jsonl", "queries.csv")
    assert [line["head"] for line in lines] == ["e1", None, "e3", "e4"]
    assert "line 2 has a misplaced or unclosed quote" in lines[1]["error"]


ODD = ["Rome, GA", "007", "NA", '5" fish', "東京", " padded ", "-5", "?", "=1+1", "@x", "-a"]


@pytest.mark.parametrize("suffix", [*TABLES, ".jsonl"])
def test_names_come_back_exactly_but_for_formulas_in_csv(predict, tmp_path, suffix):
    scores = {name: -at for at, name in enumerate(ODD)}
    bundle = fixed_bundle(tmp_path / "b", scores, [("007", "r", "NA")])
    rows = predict(bundle, '"Rome, GA",r\n', suffix, "queries.csv", k=20)
    found = [p["entity"] for p in (rows[0]["predictions"] if suffix == ".jsonl" else rows)]
    assert rows[0]["head"] == "Rome, GA"
    assert found == ([*ODD[1:8], "'=1+1", "'@x", "'-a"] if suffix == ".csv" else ODD[1:])


def test_a_formula_in_a_bad_query_is_defused_in_csv(predict, world):
    [row] = predict(world.path, "=cmd()\t+r\n", ".csv")
    assert (row["head"], row["relation"]) == ("'=cmd()", "'+r")


def test_a_name_that_tsv_cannot_hold_is_refused_before_any_work(predict, tmp_path):
    bundle = fixed_bundle(tmp_path / "b", {"a": 1, "b": 1, "c\td": 2}, "a r b")
    with pytest.raises(linkwell.InputError, match="TSV cannot hold"):
        predict(bundle, "a\tr\n", ".tsv")
    assert predict(bundle, "a\tr\n", ".csv")[0]["entity"] == "c\td"


def test_all_asks_for_new_tails_of_every_head(world, tmp_path):
    linkwell.predict(world.path, out=tmp_path / "all.jsonl", all=True, k=2)
    lines = read_lines(tmp_path / "all.jsonl")
    asked = [(line["head"], line["relation"]) for line in lines]
    assert len(asked) == len({*asked})
    assert {f[:2] for f in world.facts} <= {*asked}
    assert "e2999" not in {head for head, _ in asked} - {n for f in world.facts for n in f}
    assert all(
        pairs(line) == world.expected(Query(line["head"], line["relation"]), 2) for line in lines
    )
    assert (
        linkwell.predict(world.path, out=tmp_path / "one.tsv", all=True, relation="loops").queries
        == 2  # its one head, and the other tail
    )


@pytest.mark.parametrize("suffix", [".tsv", ".jsonl"])
def test_results_stream_with_progress_and_memory_does_not_grow_with_the_rows(
    tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr("linkwell_core.io.opening.files._BLOCK_SIZE", 4000)
    monkeypatch.setattr("linkwell_serving.bulk.predicting._MAX_CHUNK_QUERIES", 256)
    bundle = fixed_bundle(tmp_path / "b", {"a": 1, "b": 2, "c": 3}, "a r b")

    def peak(rows):
        (tmp_path / "q.tsv").write_text("a\tr\n" * rows)
        seen = []
        tracemalloc.start()
        linkwell.predict(
            bundle, tmp_path / "q.tsv", out=tmp_path / f"{rows}{suffix}", on_progress=seen.append
        )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 0 < seen[0].fraction < seen[-1].fraction == 1
        return size

    peak(300)  # imports
    # A single pointer kept for each further row would take 320 kB.
    assert peak(48_000) - peak(8_000) < 300_000


@pytest.mark.parametrize("suffix", [*TABLES, ".jsonl"])
def test_embeddings_are_the_vectors_by_name(world, tmp_path, suffix):
    out = tmp_path / f"vectors{suffix}"
    assert linkwell.embeddings(world.path, out) == 3000
    rows = read_lines(out) if suffix == ".jsonl" else read_table(out)
    assert [row.pop("entity") for row in rows] == world.entities
    assert np.array_equal(
        np.float32([row.get("vector") or list(row.values()) for row in rows]), world.table
    )
