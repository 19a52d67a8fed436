import numpy as np
import pyarrow.parquet
import pytest

import linkwell
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.listed import read_verdicts
from support import read_facts, write_facts


@pytest.fixture(scope="module")
def suggested(reranked, tmp_path_factory):
    out = tmp_path_factory.mktemp("suggested") / "s.parquet"
    linkwell.suggest(reranked / "bundle", out=out, top=250)
    return [(*row.values(),)[:3] for row in pyarrow.parquet.read_table(out).to_pylist()]


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_reviewed_sample_sets_the_probabilities_of_the_rest(reranked, suggested, tmp_path, share):
    sample, rest = suggested[::2], suggested[1::2]
    verdicts = np.random.default_rng(0).permutation(len(sample)) < share * len(sample)
    file = write_facts(
        tmp_path / "c.tsv", [(*f, str(v)) for f, v in zip(sample, verdicts, strict=True)]
    )
    result = linkwell.export(reranked / "run", tmp_path / "b", checked=file)
    assert f"125 checked facts: {share:.0%} are true" in result.findings[0]
    for rerank in (True, False):
        model, plain = (
            linkwell.load(b, rerank=rerank) for b in (result.bundle, reranked / "bundle")
        )
        assert np.mean([s.probability for s in model.score_triples(rest)]) == pytest.approx(
            share, abs=0.1
        )
        assert model.score_triples([("firm1", "lives_in", "person1")])[0].probability < 0.05
        ours, theirs = (own.predict_tail(*rest[0][:2], 200) for own in (model, plain))
        assert [p.entity for p in ours] == [p.entity for p in theirs]


def test_checked_facts_that_cannot_calibrate_are_refused(reranked, suggested, tmp_path):
    learnt = read_facts(reranked / "data" / "train.tsv")[:30]
    for rows, reason in (
        ([(*f, "true") for f in suggested[:5]], "needs 20 checked facts"),
        ([(*f, "true") for f in learnt] + [(*f, "no") for f in suggested], "learnt from 30 of"),
        ([(*suggested[0], "true"), (*suggested[0], "false")], "both true and false"),
        ([(*suggested[0], "true"), ("nobody", "lives_in", "city1", "no")], "line 2: unknown"),
        ([(*suggested[0], "true"), (*suggested[1], "perhaps")], "line 2 has 'perhaps'"),
        (suggested, "one column of true or false"),
    ):
        with pytest.raises(linkwell.InputError, match=reason):
            linkwell.export(
                reranked / "run", tmp_path / "b", checked=write_facts(tmp_path / "c.tsv", rows)
            )
        assert not (tmp_path / "b").exists()


def test_verdicts_may_be_added_to_the_output_of_suggest_or_score(tmp_path):
    (file := tmp_path / "c.csv").write_text(
        "head,relation,tail,probability,known,Right?\na,r,b,0.9,false,YES\nc,r,d,0.5,false,\n"
        "e,r,f,0.1,false,no\n"
    )
    graph = Vocabulary.of([("a", "r", "b")])
    assert [*read_verdicts(file, None, graph)] == [
        (2, ("a", "r", "b"), True),
        (4, ("e", "r", "f"), False),
    ]
