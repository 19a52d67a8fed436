import csv
import json

import numpy as np
import pytest

import linkwell
from linkwell.cli.main import app
from linkwell_training.alignment import aligner, evidence, ranker
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.runs.settings import Settings, read_settings_file
from support import write_facts

SIZE, SEEDS = 400, 120
SMALL_CELL = {"epochs": 3, "learning_rate": 0.02, "interstellar": {"width": 32}}


class Twins:
    """Two noisy copies of a random graph. Both use the same names, for different entities."""

    def __init__(self, folder, without_partner=0, related=True):
        rng = np.random.default_rng(0)
        self.partner = {f"e{n}": f"e{m}" for n, m in enumerate(rng.permutation(SIZE))}
        graphs = rng.integers((SIZE, 6, SIZE), size=(2, 2000, 3))
        left, right = (graphs[n][rng.random(2000) < 0.85] for n in (0, 0 if related else 1))
        self.lonely = {f"e{n}" for n in range(SIZE - without_partner, SIZE)}
        right = right[(right[:, ::2] < SIZE - without_partner).all(axis=1)]
        pairs = [pair for pair in self.partner.items() if pair[0] not in self.lonely]
        self.files = (
            write_facts(folder / "left.tsv", [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in left]),
            write_facts(
                folder / "right.tsv",
                [(self.partner[f"e{h}"], f"r{5 - r}", self.partner[f"e{t}"]) for h, r, t in right],
            ),
            write_facts(folder / "seeds.tsv", pairs[:SEEDS]),
        )
        self.reference = write_facts(folder / "reference.tsv", pairs[SEEDS:])
        self.out = folder / "out"

    def align(self, method="propagation", **options):
        options = {"reference": self.reference, "config": SMALL_CELL, "device": "cpu"} | options
        return linkwell.align(*self.files, self.out, method=method, **options)

    def matches(self):
        lines = (self.out / "matches.tsv").read_text("utf-8").splitlines()
        return [
            (r["left"], r["right"], float(r["score"]))
            for r in csv.DictReader(lines, dialect="excel-tab")
        ]


@pytest.fixture(autouse=True)
def _fewer_steps(monkeypatch):
    monkeypatch.setattr(ranker, "_STEPS", 40)
    monkeypatch.setattr(aligner, "_MAX_ROUNDS", 3)


@pytest.fixture
def twins(tmp_path):
    return Twins(tmp_path)


def test_the_command_matches_every_other_entity_and_measures_what_it_wrote(twins, capsys):
    config = twins.out.parent / "small.toml"
    config.write_text("epochs = 1\ninterstellar.width = 16")
    left, right, seeds = twins.files
    options = ["--seeds", seeds, "--reference", twins.reference, "--config", config]
    app([*map(str, ["align", left, right, "--out", twins.out, *options])], standalone_mode=False)
    matches, summary = twins.matches(), json.loads((twins.out / "alignment.json").read_bytes())
    assert sorted(name for name, _, _ in matches) == sorted(list(twins.partner)[SEEDS:])
    scores = [score for _, _, score in matches]
    assert scores == sorted(scores, reverse=True)
    right_share = np.mean([twins.partner[name] == match for name, match, _ in matches])
    assert summary["reference"]["hits_at_1"] == pytest.approx(right_share)
    assert right_share > 0.95
    assert f"{right_share:.3f}" in capsys.readouterr().out
    assert set(summary["checks"]) == {"propagation", "cell", "both"}
    assert summary["checks"][summary["method"]]["mrr"] >= summary["checks"]["propagation"]["mrr"]


def test_a_cell_that_adds_nothing_in_a_short_trial_gets_no_more_time(twins, monkeypatch):
    lasting, limits = TrainingLoop.lasting, []

    def spy(*arguments):
        limits.append(arguments[-1])
        return lasting(*arguments)

    monkeypatch.setattr(TrainingLoop, "lasting", spy)
    assert twins.align("auto", config=SMALL_CELL | {"epochs": 1}).method == "propagation"
    assert len(limits) == 1 and limits[0] <= 60  # of ten minutes


def test_the_cell_alone_aligns(twins):
    assert twins.align("cell").reference.hits_at_1 > 0.5  # chance is 0.004


@pytest.mark.parametrize("method", ["propagation", "cell"])
def test_unrelated_graphs_stay_at_chance_and_say_so(tmp_path, method):
    result = Twins(tmp_path, related=False).align(method, config=SMALL_CELL | {"epochs": 1})
    assert result.reference.hits_at_1 < 0.03
    assert result.likely < 0.05 * result.count


def test_entities_without_a_partner_get_low_scores(tmp_path):
    twins = Twins(tmp_path, without_partner=90)
    twins.align()
    likely = [(left, right) for left, right, score in twins.matches() if score >= 0.5]
    right = sum(left not in twins.lonely and twins.partner[left] == r for left, r in likely)
    assert right / len(likely) > 0.9
    assert right / (SIZE - SEEDS - 90) > 0.85


def test_reference_pairs_and_the_order_of_rows_change_no_match(twins):
    twins.align()
    first = twins.matches()
    for path in twins.files:
        path.write_text("".join(path.read_text().splitlines(keepends=True)[::-1]))
    assert twins.align(reference=None, force=True).reference is None
    assert twins.matches() == first


@pytest.mark.parametrize("strategy", ["warm", "random"])
def test_a_search_trains_its_best_cell_and_leaves_it_in_a_settings_file(
    twins, strategy, monkeypatch
):
    search = aligner.search_cells
    monkeypatch.setattr(
        aligner,
        "search_cells",
        lambda *a: (t for _, t in zip("123", search(*a), strict=False)),
    )
    monkeypatch.setattr(aligner, "_SEARCH_TRIALS", 10**6)
    monkeypatch.setattr(aligner, "_MIN_TRIAL_SECONDS", 0.1)
    result = twins.align("cell", strategy=strategy, config=SMALL_CELL | {"epochs": 1})
    assert len({cell for cell, _ in result.cell_trials}) == 4
    stored = Settings().updated(read_settings_file(twins.out / "settings.toml"))
    assert str(stored.interstellar.cell) == max(result.cell_trials, key=lambda t: t[1])[0]


@pytest.mark.parametrize("fault", [{"learning_rate": 1e30}, {"batch_size": 10**9}])
def test_a_failing_cell_does_not_cost_the_matches(twins, caplog, fault):
    result = twins.align("auto", config=SMALL_CELL | fault)
    assert (result.method, result.reference.hits_at_1 > 0.95) == ("propagation", True)
    assert "the cell is left out" in caplog.text


@pytest.mark.parametrize("method", ["auto", "cell"])
def test_one_seed_pair_in_a_tiny_graph_is_enough(tmp_path, method, caplog):
    left = write_facts(tmp_path / "l.tsv", [("a", "r", "b")])
    right = write_facts(tmp_path / "r.tsv", [("b", "s", "=1+1")])
    seeds = write_facts(tmp_path / "s.tsv", [("a", "b")])
    result = linkwell.align(left, right, seeds, tmp_path / "out", method=method, config=SMALL_CELL)
    assert result.matches.read_text().splitlines()[1].startswith("b\t")
    assert result.count == 1
    assert "not calibrated" in caplog.text


def test_the_time_needed_is_measured_by_the_pace_after_set_up(twins, monkeypatch, time):
    """On a simulated clock: a round takes 30 s to set up, and 1 s for each of 62 chunks."""

    def slow_chunks(rows, _, on_chunk):
        time.now += 30
        for start in range(0, rows, 5):
            yield slice(start, start + 5)
            time.now += 1
            on_chunk(min(1, (start + 5) / rows))

    monkeypatch.setattr(evidence, "chunks", slow_chunks)
    with pytest.raises(linkwell.InputError, match="needs a --time-limit of about 3m"):
        twins.align(time_limit=120)
    assert time.now < 40
    time.now = 0
    assert twins.align(time_limit=500).reference.hits_at_1 > 0.9
    assert 250 < time.now < 500


def test_bad_requests_are_refused_and_nothing_is_written(twins):
    refusals = [
        ({"method": "names"}, "auto, cell, propagation"),
        ({"strategy": "warm"}, "propagation uses none"),
        ({"reference": twins.files[2]}, "also a seed"),
        ({"config": {"model": "complex"}}, "Interstellar cell, not 'complex'"),
    ]
    for options, message in refusals:
        with pytest.raises(linkwell.InputError, match=message):
            twins.align(**options)
    with pytest.raises(linkwell.SetupError, match=r"GB of memory.* lower batch_size"):
        twins.align("cell", config={"batch_size": 10**9})
    assert not twins.out.exists()
    write_facts(twins.out / "notes.txt", [("mine",)])
    with pytest.raises(linkwell.InputError, match=r"notes\.txt"):
        twins.align(force=True)
