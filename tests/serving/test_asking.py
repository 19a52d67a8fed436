"""Labels, filters, and looking entities up; in this process and over gRPC."""

import json

import numpy as np
import pyarrow.parquet
import pytest

import linkwell
from commands import run_here
from linkwell import Query
from linkwell_core.ranking.options import PredictOptions
from servers import serving
from support import make_bundle, read_facts, scored, write_facts

CAPITALS = {f"city{n}" for n in range(0, 150, 10)}


@pytest.fixture(scope="module", params=["local", "remote"])
def model(request, labelled):
    if request.param == "local":
        yield linkwell.load(labelled)
    else:
        with serving(labelled) as server, linkwell.connect(server.address) as client:
            yield client


@pytest.fixture(scope="module")
def known(reranked):
    return [f for split in ("train", "valid") for f in read_facts(reranked / f"data/{split}.tsv")]


def test_a_label_stands_for_its_name_and_comes_with_every_answer(model):
    answers = model.predict_tail("person700", "lives_in", 3, explain=True)
    assert model.predict_tail("person NO. 700", "lives in", 3, explain=True) == answers
    assert answers[0].label == answers[0].entity.replace("city", "Städtchen ")
    path = answers[0].evidence[0]
    assert (path.facts[0].head, path.labelled[0].head) == ("person700", "Person no. 700")
    assert str(path).startswith("(Person no. 700, works_at, <b>Firm")
    assert model.predict_head("city5", "lives_in", candidates="person899")[0].label is None


def test_a_label_that_fits_several_is_an_error_that_lists_them(model):
    with pytest.raises(linkwell.InputError, match=r"fits 2 names.*'city0' \(Paris\), 'city1'"):
        model.predict_head("Paris", "lives_in")
    with pytest.raises(linkwell.UnknownNameError, match=r"'city77' \(Städtchen 77\)"):
        model.predict_head("Stadtchen 77", "lives_in")


def test_filters_intersect_and_still_give_k_answers_from_the_model_and_the_rules(model, known):
    def answers(k, **filters):
        return {p.entity for p in model.predict_tail("person700", "lives_in", k, **filters)}

    lived_in = {tail for _, relation, tail in known if relation == "lives_in"}
    capitals = CAPITALS & {name for fact in known for name in fact}
    assert answers(500, types="capital") == capitals
    assert answers(500, seen=True) == lived_in
    assert answers(500, types=["capital", "person"], seen=True) == capitals & lived_in
    assert answers(9, types="firm", candidates=["firm1", "<b>Firm 2</b>", "city5"]) == {
        "firm1",
        "firm2",
    }
    assert answers(9, types="firm", seen=True) == set()
    assert [name[:4] for name in answers(150, types="firm")] == 150 * ["firm"]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"types": "town"}, "unknown type 'town'"),
        ({"candidates": ["city5", "nowhere"]}, "unknown entity 'nowhere'"),
        ({"candidates": []}, "one or more names"),
        ({"types": [3]}, "one or more names"),
    ],
    ids=str,
)
def test_a_bad_filter_is_named(model, filters, message):
    with pytest.raises(linkwell.InputError, match=message):
        model.predict_tail("person700", "lives_in", **filters)


@pytest.mark.parametrize("include_known", [False, True])
def test_filtered_answers_equal_brute_force_whatever_shares_the_batch(world, include_known):
    model, chosen = linkwell.load(world.path), [f"e{n}" for n in range(0, 3000, 7)]
    queries = [Query("e0", "r"), Query("e7", "r"), Query(None, "r", "e3")]
    answers = model.predict_batch(queries, 20, candidates=chosen, include_known=include_known)
    for query, answer in zip(queries, answers, strict=True):
        everything = world.expected(query, 3000, include_known)
        assert answer.predictions == [p for p in everything if p.entity in chosen][:20]
    plain = model.resolve(queries[1], model.checked(PredictOptions(k=3000)))
    mixed = [*model.search([plain._replace(allowed=np.array([5])), plain])]
    assert scored(model.named(mixed[1])) == scored(world.expected(queries[1], 3000))


def test_the_relation_of_a_held_out_fact_comes_first_and_a_known_one_only_if_asked(model, reranked):
    facts = read_facts(reranked / "data/test.tsv")[:20]
    cities = {entity.name for entity in model.find_entities("city", 200)}
    best = [model.predict_relation(h, t, 1)[0].relation for h, _, t in facts if t in cities]
    assert best.count("lives_in") >= 15
    head, _, tail = read_facts(reranked / "data/valid.tsv")[0]
    assert {p.relation for p in model.predict_relation(head, tail)} == {"based_in", "works_at"}
    everything = model.predict_relation(head, tail, include_known=True)
    assert [(p.label, p.known) for p in everything] == [("lives in", True), *2 * [(None, False)]]
    assert sum(np.exp(p.score) for p in everything) == pytest.approx(1)
    assert model.predict_relation(head, head) == []


def test_a_relations_scores_may_shift_without_changing_which_is_likely(tmp_path):
    facts, answers = [("a", "r", "b"), ("a", "s", "c")], []
    for shift in (0, 50):
        table = [[0, 0, 1], [0, 0, 1], [0, 0, 1], [3, -3, 1]]
        parts = np.zeros((4, 3)), [[1, 0, 0], [0, 1, shift], [0, 0, 0], [0, 0, shift]]
        path = make_bundle(tmp_path / str(shift), [*"abcd"], ["r", "s"], facts, table, *parts)
        answers.append(
            {p.relation: p.score for p in linkwell.load(path).predict_relation("a", "d")}
        )
    assert list(answers[0]) == ["r", "s"]
    assert answers[1] == pytest.approx(answers[0], abs=1e-4)


def test_finding_ignores_case_and_accents_and_puts_whole_matches_first(model):
    assert [e.name for e in model.find_entities("STADTCHEN 12", 1)] == ["city12"]
    assert {e.name for e in model.find_entities("paris")} <= {"city0", "city1"}
    assert [e.name for e in model.find_entities("120", types="capital")] == ["city120"]
    assert model.find_entities("Statchen 77", 1)[0].name == "city77"
    assert model.find_entities("zzzz") == []
    degrees = [entity.fact_count for entity in model.find_entities("firm", 300)]
    assert (len(degrees), degrees) == (200, sorted(degrees, reverse=True))
    with pytest.raises(linkwell.InputError, match="1 to 4,096 characters"):
        model.find_entities(" ")


def test_similar_entities_are_those_of_the_highest_cosine(model, labelled, tmp_path):
    linkwell.embeddings(labelled, tmp_path / "v.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "v.parquet").to_pydict()
    vectors = np.array(table["vector"]) / np.linalg.norm(table["vector"], axis=1, keepdims=True)
    cosines = dict(
        zip(table["entity"], vectors @ vectors[table["entity"].index("firm3")], strict=True)
    )
    firms = sorted((n for n in cosines if n[0] == "f" and n != "firm3"), key=cosines.get)[::-1]
    found = model.similar_entities("firm3", 5, types="firm")
    assert [e.name for e in found] == firms[:5]
    assert [e.similarity for e in found] == pytest.approx([*map(cosines.get, firms[:5])], abs=1e-5)


def test_an_entitys_known_facts_come_by_relation_and_side(model, known):
    entity, groups = model.get_entity("Städtchen 20")
    own = [fact for fact in known if "city20" in fact]
    assert entity == ("city20", "Städtchen 20", ["capital", "city"], len(own), None)
    assert {(e.name, g.relation, g.side) for g in groups for e in g.entities} == {
        (head, relation, "head") for head, relation, _ in own
    }
    assert sum(group.total for group in groups) == len(own)


def test_all_asks_for_every_entity_like_a_head_and_files_carry_labels(labelled, tmp_path):
    for name in ("a.jsonl", "a.parquet"):
        linkwell.predict(
            labelled, all=True, relation="lives in", k=1, types="city", out=tmp_path / name
        )
    rows = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist()
    assert {row["head"] for row in rows} == {
        f"person{n}" for n in range(900)
    }  # the last has no type
    rows = [row for row in rows if row["head"] != "person899"]
    lines = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    for row, line in zip(rows, (o for o in lines if o["head"] != "person899"), strict=True):
        assert row["query_label"] == row["head"].replace("person", "Person no. ")
        assert row["label"] == line["predictions"][0]["label"]
        assert row["label"] in ("Paris", row["entity"].replace("city", "Städtchen "))


def test_queries_may_be_a_frame_or_jsonl_with_either_side_left_out(labelled, tmp_path):
    (tmp_path / "q.jsonl").write_text(
        '{"head": "person1", "relation": "lives_in"}\n{"relation": "lives_in", "tail": "city5"}'
    )
    frame = {"head": ["person1", None], "relation": 2 * ["lives_in"], "tail": [None, "city5"]}
    for at, queries in enumerate((frame, tmp_path / "q.jsonl")):
        result = linkwell.predict(labelled, queries, out=tmp_path / f"{at}.csv")
        assert (result.queries, result.failed) == (2, 0)
    assert (tmp_path / "0.csv").read_text() == (tmp_path / "1.csv").read_text()


def test_the_command_line_takes_and_shows_labels(labelled, tmp_path):
    listed = write_facts(tmp_path / "c.txt", [["city20"], ["Städtchen 40"], ["city12"]])
    asked = "--head", "Person no. 700", "--relation", "lives in", "--type", "capital"
    lines = run_here("predict", labelled, *asked, "--candidates", listed).stdout.splitlines()[1:]
    assert sorted(line.split("  ")[-1] for line in lines) == [
        "Städtchen 20 (city20)",
        "Städtchen 40 (city40)",
    ]
    assert "(city20)  [capital, city]" in run_here("find", labelled, "chen 20").stdout
