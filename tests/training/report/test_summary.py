"""What the commands print agrees with itself and with the report."""

import re
from dataclasses import replace

import pytest

import linkwell
from linkwell_training.report.summary import summary
from linkwell_training.runs.results import Validation
from linkwell_training.runs.storage import Run
from support import WEAK_MODEL


@pytest.mark.parametrize(
    ("best_epoch", "words"),
    [(6.5, "last weights"), (6, "weights after 6 epochs"), (9, "best trial's own weights")],
)
def test_the_kept_weights_are_never_from_past_the_end(trained_run, best_epoch, words):
    history = [Validation(epoch, 0, 0, 0.5) for epoch in (6, 6.5)]
    changes = {"epochs": 6.5, "best_epoch": best_epoch, "valid_mrr": 0.5, "history": history}
    trained, kept, _ = summary(replace(Run.open(trained_run).result(), **changes))
    assert trained.startswith("Trained for 6.5 epochs")
    assert kept.startswith(f"Kept the {words},")


def test_progress_the_terminal_and_the_report_give_one_figure_for_each_split(
    cities, tmp_path, capsys
):
    details = []

    def on_progress(progress):
        details.extend(re.findall(r"validation MRR (\S+)", progress.detail))

    result = linkwell.train(cities, tmp_path, config=WEAK_MODEL, on_progress=on_progress)
    print(result)
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    kept = f"{result.valid_mrr:.3f}"
    assert details[-1] == kept
    for text in (printed, page):
        assert re.findall(r"validation MRR of (0\.\d+)", text) == [kept]
    test = result.evaluations["test"]
    rows = [test.as_served, test.without_reranking, test.details.neighbours, test.details.baseline]
    assert re.findall(r"^ (\d\.\d+) ", printed, re.M) == [f"{row.mrr:.3f}" for row in rows]
    assert f"<td>linkwell&#39;s answers</td><td>{test.as_served.mrr:.3f}" in page
