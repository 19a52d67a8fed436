import csv

import numpy as np
import pytest

import linkwell
from linkwell_training.audit import auditing, folds
from support import WEAK_MODEL, read_facts, run_cli, write_facts


@pytest.fixture(scope="module")
def planted(shared):
    """People live where their firm is, but for ten. Each also has a motto that nothing predicts."""

    def build(folder):
        facts = [(f"firm{n}", "based_in", f"city{n % 20}") for n in range(60)]
        facts += [(f"p{n}", "works_at", f"firm{n % 60}") for n in range(480)]
        facts += [(f"p{n}", "lives_in", f"city{(n + 7 * (n < 10)) % 20}") for n in range(480)]
        facts += [(f"p{n}", "motto", f"motto{n}") for n in range(0, 480, 3)]
        facts += [(f"p{n}", "shops_in", f"city{n % 20}") for n in range(480)]
        facts += [("city3", "works_at", "firm5")]
        linkwell.train(write_facts(folder / "f.tsv", facts), folder / "run", config=WEAK_MODEL)

    return shared("planted", build)


def test_wrong_facts_come_first_with_what_was_expected_and_why(planted, tmp_path):
    ended = run_cli("audit", planted / "run", "--out", tmp_path / "a.csv")
    rows = [*csv.DictReader((tmp_path / "a.csv").read_text().splitlines())]
    facts = [(row["head"], row["relation"], row["tail"]) for row in rows]
    assert f"Wrote {len(facts):,} facts" in ended.stdout
    assert sorted(facts) == sorted(read_facts(planted / "f.tsv"))
    chances = [float(row["probability"]) for row in rows]
    assert 0 < chances[0] < 0.9 < chances[50] < 1
    assert chances == sorted(chances)

    worst = dict(zip(facts[:40], rows, strict=False))
    assert "motto" not in {relation for _, relation, _ in facts[:10]}
    assert worst["city3", "works_at", "firm5"]["reason"].startswith("this head is unlike")
    moved = {n: worst.get((f"p{n}", "lives_in", f"city{n + 7}")) for n in range(10)}
    assert sum(map(bool, moved.values())) >= 9
    right = [row for n, row in moved.items() if row and row["expected"] == f"city{n}"]
    assert len(right) >= 7
    for row in right:
        assert row["wrong_end"] == "tail"
        assert row["expected"] in row["evidence"]
        assert f"({row['head']}, lives_in, {row['tail']})" not in row["evidence"]


def test_no_judge_has_seen_its_facts_and_time_running_out_is_said(planted, tmp_path, monkeypatch):
    def watched(whole, dealt, *others):
        for fold, ranker, clock in folds.blind_rankers(whole, dealt, *others):
            assert (ranker.knowledge.contains(whole.train) == (dealt != fold)).all()
            yield fold, ranker, clock.limited_to(0)

    monkeypatch.setattr(auditing, "blind_rankers", watched)
    monkeypatch.setattr(auditing, "_FIRST_JUDGED", 100)
    chances = linkwell.audit(planted / "run", time_limit=2, top=600)["probability"].to_pylist()
    assert [chance is None for chance in chances] == [False] * 500 + [True] * 100


def test_a_fact_is_hidden_with_its_mirror_and_apart_from_its_entitys_others():
    facts = np.array([(a, 0, b) for n in range(1, 200) for a, b in ((0, n), (n, 0))])
    dealt = folds.deal_folds(facts, 0)
    assert (dealt[::2] == dealt[1::2]).all()
    facts = np.array([(n, r, r) for n in range(10, 50) for r in range(folds.FOLDS)])
    assert (np.sort(folds.deal_folds(facts, 0).reshape(40, -1)) == range(folds.FOLDS)).all()


def test_a_bundle_or_a_taken_output_is_refused_before_any_work(planted, reranked, tmp_path):
    with pytest.raises(linkwell.LinkwellError, match="is not a run"):
        linkwell.audit(reranked / "bundle", out=tmp_path / "a.csv")
    with pytest.raises(linkwell.InputError, match="--force"):
        linkwell.audit(planted / "run", out=planted / "f.tsv")
