"""Triples and queries as lists and data frames, for a local model and a remote one."""

import pandas as pd
import pyarrow as pa
import pytest

import linkwell
from linkwell import InputError, Query
from servers import serving

TRIPLES = [("e9", "r", "e5"), ("e1", "loops", "e2"), ("e9", "r", "e5"), ("e0", "r", "e7")]
COLUMNS = dict(
    zip(("head", "relation", "tail"), map(list, zip(*TRIPLES, strict=True)), strict=True)
)


@pytest.fixture(scope="module", params=["local", "remote"])
def model(request, world):
    if request.param == "local":
        yield linkwell.load(world.path)
    else:
        with serving(world.path) as server, linkwell.connect(server.address) as client:
            yield client


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(COLUMNS, index=[3, 9, 2, 7]).assign(note=1.5).iloc[:, ::-1],
        pd.DataFrame(TRIPLES),
        pd.DataFrame([("subject", "predicate", "object"), *TRIPLES]),
        pa.table(COLUMNS),
        COLUMNS,
        pd.Series(TRIPLES),
        pd.DataFrame(TRIPLES).to_numpy(),
    ],
    ids=["pandas", "numbered", "header row", "arrow", "dict", "series", "array"],
)
def test_a_data_frame_of_triples_keeps_its_order_and_repeats(model, world, data):
    expected = [
        {p.entity: p.score for p in world.expected(Query(head, relation), None, True)}[tail]
        for head, relation, tail in TRIPLES
    ]
    assert [triple.score for triple in model.score_triples(data)] == expected


def test_a_data_frame_of_queries_gets_an_answer_for_each_row(model, world):
    rows = [("e1", "r", None), (None, None, None), ("?", "r", "e2"), ("e1", "r", ""), 3 * (None,)]
    answers = model.predict_batch(pd.DataFrame(rows, columns=[*COLUMNS]))
    tails, heads = world.expected(Query("e1", "r")), world.expected(Query(None, "r", "e2"))
    assert [answer.predictions for answer in answers] == [tails, [], heads, tails, []]
    assert [bool(answer.error) for answer in answers] == [False, True, False, False, True]
    [only] = model.predict_batch(pd.DataFrame({"relation": ["r"], "tail": ["e2"]}))
    assert only.predictions == heads


def test_an_empty_data_frame_gets_no_answers(model):
    empty = pd.DataFrame(COLUMNS)[:0]
    assert model.score_triples(empty) == model.predict_batch(empty) == []


@pytest.mark.parametrize(
    ("triples", "message"),
    [
        ([("e1", "r")], r"a triple is \(head, relation, tail\)"),
        ([("e1", "r", "e2", "e3")], "a triple is"),
        (("e1", "r", "e2"), "a triple is"),
        (["e1r"], "a triple is"),
        ([7], "a triple is"),
        ([{"head": "e1", "relation": "r", "tail": "e2"}], "a triple is"),
        ([("e1", "r", 2)], "must be a name"),
        ([("e1", "r", None)], "must be a name"),
        ([("e1", "r", "\ud800")], "unknown entity|not valid Unicode"),
        (None, "as a list or a data frame"),
        ("facts.tsv", "as a list or a data frame"),
        (pd.DataFrame({"a": ["e1"], "b": ["r"], "c": ["e2"]}), "has the columns 'a'"),
        (pd.DataFrame([TRIPLES[0], 3 * (None,)]), "must be a name"),
        (COLUMNS | {"tail": 4 * [["e1"]]}, "row 1 of the data frame has a tail"),
    ],
    ids=range(14),
)
def test_malformed_triples_are_refused_with_the_cause(model, triples, message):
    with pytest.raises(InputError, match=message):
        model.score_triples(triples)


def test_queries_that_are_no_list_are_refused(model):
    with pytest.raises(InputError, match="as a list or a data frame"):
        model.predict_batch(None)
