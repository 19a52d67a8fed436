"""The report's figures against plain counting, its warnings, and the page in a real browser."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import linkwell
from linkwell_training.runs.storage import Run
from support import WEAK_MODEL, read_facts, write_splits


@pytest.fixture(scope="module")
def doubtful(shared):
    """Random facts with markup in their names, a few mirrors in the test file, and case twins."""
    rng = np.random.default_rng(0)
    pairs = {(a, b) for a, b in rng.zipf(1.3, (3000, 2)) % 200 if a < b}
    facts = rng.permutation([(f"<b>{a}</b>", "<i>r</i>", f"<b>{b}</b>") for a, b in sorted(pairs)])
    train = [*map(tuple, facts[100:]), ("Oslo", "s", "oslo")]
    test = [*facts[:50], *facts[100:105, ::-1]]

    def build(folder):
        data = write_splits(
            folder / "data", train=train + train[:1], valid=facts[50:100], test=test
        )
        result = linkwell.train(data, folder / "run", config=WEAK_MODEL)
        assert Run.open(folder / "run").result() == result

    folder = shared("doubtful", build)
    return folder, Run.open(folder / "run").result()


def test_the_baseline_ranks_by_how_often_each_entity_answers(doubtful):
    folder, result = doubtful
    splits = {s: set(read_facts(folder / f"data/{s}.tsv")) for s in ("train", "valid", "test")}
    true, entities = set.union(*splits.values()), {e for f in splits["train"] for e in f[::2]}
    degrees, reciprocal_ranks, rare = Counter(e for f in splits["train"] for e in f[::2]), [], []
    for side, given in (("tail", "head"), ("head", "tail")):
        for fact in splits["test"]:
            counts = Counter(getattr(f, side) for f in splits["train"] if f[1] == fact[1])
            rivals = [
                counts[e] - counts[getattr(fact, side)]
                for e in entities - {getattr(fact, given)}
                if fact._replace(**{side: e}) not in true
            ]
            rank = 1 + sum(gap > 0 for gap in rivals) + rivals.count(0) / 2
            reciprocal_ranks.append(({fact.head, fact.tail} <= entities) / rank)
            rare += reciprocal_ranks[-1:] * (3 <= degrees[getattr(fact, given)] <= 9)
    details = result.evaluations["test"].details
    assert details.baseline.mrr == pytest.approx(np.mean(reciprocal_ranks))
    assert details.by_degree["3 to 9"].baseline.mrr == pytest.approx(np.mean(rare))
    assert sum(row.served.queries for row in details.by_degree.values()) == 110


def test_the_other_baseline_ranks_usual_answers_by_their_shared_neighbours(doubtful):
    folder, result = doubtful
    splits = {s: set(read_facts(folder / f"data/{s}.tsv")) for s in ("train", "valid", "test")}
    true, near, reciprocal_ranks = set.union(*splits.values()), defaultdict(set), []
    for head, _, tail in splits["train"]:
        near[head].add(tail)
        near[tail].add(head)
    for side, given in (("tail", "head"), ("head", "tail")):
        for fact in splits["test"]:
            counts = Counter(getattr(f, side) for f in splits["train"] if f[1] == fact[1])
            entity, around = getattr(fact, given), near.get(getattr(fact, given), set())
            keys = {
                e: (
                    round(sum(1 / np.log1p(len(near[n])) for n in own & around), 5) * (e in counts),
                    counts[e],
                )
                for e, own in near.items()
            }
            rivals = [
                keys[e] for e in keys if e != entity and fact._replace(**{side: e}) not in true
            ]
            own = keys.get(getattr(fact, side)) if entity in near else None
            reciprocal_ranks.append(
                1 / (1 + sum(r > own for r in rivals) + rivals.count(own) / 2) if own else 0
            )
    assert result.evaluations["test"].details.neighbours.mrr == pytest.approx(
        np.mean(reciprocal_ranks), abs=1e-3
    )


def test_the_page_says_what_the_terminal_says_when_time_is_short(browser, cities, tmp_path, caplog):
    result = linkwell.train(cities, tmp_path, config=WEAK_MODEL, time_limit=0.001)
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    text, test = page.inner_text("body").lower(), result.evaluations["test"]
    warnings = [own.getMessage() for own in caplog.records if own.name.endswith("shortfalls")]
    sentences = [line for line in result.lines() if line.endswith(".") and "Warning" not in line]
    assert len(warnings) > 1 and len(sentences) > 4
    assert [own for own in warnings + sentences if own.lower() not in text] == []
    assert (
        "until time ran out" in text and f"a random {test.facts} of the {test.sampled_from}" in text
    )


def test_it_warns_of_a_useless_model_of_mirrors_and_of_case(doubtful, reranked):
    useless, mirrors, case = doubtful[1].warnings
    assert "no better than" in useless
    assert mirrors.startswith("5 of the ")
    assert "'Oslo' and 'oslo'" in case
    assert Run.open(reranked / "run").result().warnings == []


def test_the_samples_are_what_the_bundle_answers(reranked):
    model, samples = linkwell.load(reranked / "bundle"), Run.open(reranked / "run").result().samples
    assert len(samples) == 6
    for sample in samples:
        served = model.predict_tail(sample.head, sample.relation, 3)
        assert [a.entity for a in sample.answers] == [p.entity for p in served]
        chances = [p.probability for p in served]
        assert [a.probability for a in sample.answers] == pytest.approx(chances, abs=1e-4)


def test_the_page_stands_alone_and_names_stay_text(browser, doubtful):
    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((doubtful[0] / "run/report.html").as_uri())
    text = page.inner_text("body")
    for part in (
        "<i>r</i>",
        "(<b>",
        "dropped 1 duplicate fact",
        "Do not rely on this model",
        "Where is it weakest?",
        "Sample answers",
    ):
        assert part in text
    assert f"{doubtful[1].evaluations['test'].as_served.mrr:.3f}" in text
    assert (len(requests), page.locator("svg").count()) == (1, 3)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.usefixtures("embeddings_only")
def test_a_target_relation_alone_is_validated_and_reported_and_survives_a_resume(cities, tmp_path):
    result = linkwell.train(cities, tmp_path, config=WEAK_MODEL, target_relation="currency")
    assert [list(e.by_relation) for e in result.evaluations.values()] == 2 * [["currency"]]
    assert list(linkwell.evaluate(tmp_path).by_relation) == ["currency"]
    assert linkwell.train(cities, tmp_path, resume=True) == result
    with pytest.raises(linkwell.InputError, match="different target relations"):
        linkwell.train(cities, tmp_path, resume=True, target_relation="country")
