import pytest

import linkwell
from support import read_facts, served_mrr, write_facts


def test_retracted_facts_are_no_rivals_in_a_runs_metrics_or_its_bundles(reranked, tmp_path):
    facts, old = read_facts(reranked / "data" / "test.tsv"), linkwell.load(reranked / "bundle")
    offered = {(h, r, p.entity) for h, r, _ in facts for p in old.predict_tail(h, r, 3)}
    wrong = write_facts(tmp_path / "wrong.tsv", sorted(offered - {*facts}))
    result = linkwell.update(reranked / "run", out=tmp_path / "run", retract=wrong, epochs=1)
    bundle = linkwell.export(tmp_path / "run", tmp_path / "bundle").bundle
    test = write_facts(tmp_path / "test.tsv", facts)
    plain, reranked = (served_mrr(linkwell.load(bundle, rerank=on), facts) for on in (False, True))
    for measured in (result.evaluations["test"], linkwell.evaluate(bundle, test)):
        assert measured.without_reranking.mrr == pytest.approx(plain, abs=1e-4)
        # The re-ranker of an evaluation does not see a query's other true answers.
        assert measured.as_served.mrr == pytest.approx(reranked, abs=0.01)
