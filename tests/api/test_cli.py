"""The commands: in this process, unless they need a terminal, a pipe or an interpreter."""

import json
import os
import pty
import re
import signal
import subprocess
import sys

import pytest

import linkwell
from commands import run_here
from linkwell import Query
from servers import serving
from support import LINKWELL, fixed_bundle, run_cli, write_facts


def test_the_demo_gets_its_hidden_facts_right_over_grpc(tmp_path):
    result = run_here("demo", "--out", tmp_path / "demo")
    assert result.returncode == 0, result.stderr
    assert re.search(r"\(Kraków, currency, \?\) +złoty, probability ", result.stdout)
    assert "this pattern held in" in result.stdout
    assert "6 of 6 right" in result.stdout
    new = result.stdout.partition("(Kobe, currency, ?)")[2]
    assert new.split()[0] == "yen,"
    assert "(Kobe, country, Japan), (Japan, currency, yen)" in new
    chances = sorted(float(part[:4]) for part in result.stdout.split(", probability ")[1:])
    assert chances[2] >= 0.8
    [second] = linkwell.load(tmp_path / "demo" / "bundle").predict_tail("Lyon", "currency", 1)
    assert second.probability < 0.05
    assert "Kraków\tcurrency" not in (tmp_path / "demo" / "facts.tsv").read_text(encoding="utf-8")


def test_ctrl_c_on_a_terminal_leaves_a_run_that_exports_and_serves(cities, tmp_path):
    (tmp_path / "s.toml").write_text("patience = 100000\n[acre]\nwidth = 18\nchannels = 4\n")
    command = [
        *LINKWELL,
        "train",
        cities,
        "--out",
        tmp_path / "run",
        "--config",
        tmp_path / "s.toml",
    ]
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"\d+s left, epoch \d+", shown):
            shown += os.read(screen, 65536)
        process.send_signal(signal.SIGINT)
        while b"--resume" not in shown:
            shown += os.read(screen, 65536)
        assert process.wait(60) == 1
    os.close(screen)
    assert b"time limit 20m" in shown

    exported = run_here("export", tmp_path / "run", "--out", tmp_path / "bundle")
    assert (exported.returncode, "is unfinished" in exported.stderr) == (0, True)
    with serving(tmp_path / "bundle") as server, linkwell.connect(server.address) as client:
        assert len(client.predict_tail("Lyon", "currency")) == 10


def test_evaluate_prints_tables_or_json(trained_run):
    measured = json.loads(run_here("evaluate", trained_run, "--json").stdout)
    assert list(measured["by_side"]) == ["tail", "head"]
    printed = run_here("evaluate", trained_run).stdout
    assert re.search(rf"{measured['overall']['mrr']:.3f} .* 70  embeddings only", printed)
    assert all(name in printed for name in [*measured["by_category"], *measured["by_relation"]])


def test_one_query_is_printed_and_options_read_the_environment(world):
    result = run_here(
        "predict", world.path, "--tail", "e4", env={"LINKWELL_K": "2", "LINKWELL_RELATION": "r"}
    )
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    assert [linkwell.Prediction(name, float(score)) for _, score, name in rows] == world.expected(
        Query(None, "r", "e4"), 2
    )


def test_one_query_says_how_many_known_answers_it_left_out(tmp_path):
    bundle = fixed_bundle(tmp_path / "b", dict.fromkeys("abcd", 0), "a r b / a r c")

    def remarks(*query):
        return run_here("predict", bundle, "--relation", "r", *query).stderr

    assert "already has 2 answers" in remarks("--head", "a")
    assert "already has 1 answer," in remarks("--tail", "b")
    assert not remarks("--head", "b")
    assert not remarks("--head", "a", "--include-known")


def test_facts_from_a_file_are_not_called_validation_facts(tmp_path):
    bundle = fixed_bundle(tmp_path / "b", dict.fromkeys("abcd", 0), "a r b")
    later = write_facts(tmp_path / "later.tsv", [("c", "r", "d")])
    assert run_here("evaluate", bundle, later).stdout.startswith("Measured on 1 fact,")


def test_names_are_printed_as_text(tmp_path):
    bundle = fixed_bundle(
        tmp_path / "b", {"a": 0, "b": 0, "[red]:smile:": 2, "\x1b[2J": 1}, "a r b"
    )
    printed = run_here("predict", bundle, "--head", "a", "--relation", "r").stdout
    assert [line.split()[-1] for line in printed.splitlines()[1:]] == ["[red]:smile:", r"\x1b[2J"]


def test_bad_rows_are_counted_and_the_rest_answered_even_from_a_pipe(world, tmp_path):
    out = tmp_path / "a.jsonl"
    result = run_cli(
        "predict", world.path, "/dev/stdin", "--out", out, input="e1\tr\nnobody\tr\ne2\tr\n"
    )
    assert (result.returncode, len(out.read_text().splitlines())) == (2, 3)
    assert "Answered 2 of 3" in result.stdout
    assert "1 row failed" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict BUNDLE --head nobody --relation r", "unknown entity 'nobody'"),
        ("predict BUNDLE --relation r --tail e1 --tail e2", "--tail is given 2 times"),
        ("predict BUNDLE --head e1 --relation r -k 1 -k2", "-k is given 2 times"),
        ("predict BUNDLE taken.tsv --out ./taken.tsv --force", "would replace the input"),
        ("predict BUNDLE --head e1", "need --relation"),
        ("predict BUNDLE --head e1 --relation r --all", "take no file of queries, and no --all"),
        ("predict BUNDLE --head e1 --tail e2 --seen", "takes only -k, --include-known and"),
        ("predict BUNDLE --all --candidates names.txt --out names.txt --force", "would replace"),
        ("predict BUNDLE --out a.tsv", "a file of queries or --all"),
        ("predict BUNDLE --all --out a.xlsx", "must end in one of"),
        ("predict BUNDLE --all --out taken.tsv", "--force"),
        ("predict BUNDLE --all --out taken.tsv/a.tsv", "cannot write"),
        ("predict BUNDLE --all --out a.tsv -k -1", "k cannot be -1"),
        ("predict BUNDLE taken.tsv --out a.tsv", "holds no queries"),
        ("embeddings . --out a.tsv", "is not a bundle"),
        ("evaluate BUNDLE", "also give the facts"),
        ("serve nowhere", "nowhere does not exist"),
        ("serve BUNDLE --port 70000", "port cannot be 70000: expected int <= 65535"),
        ("train taken.tsv --out run --time-limit 20", "90s, 20m or 2h"),
    ],
)
def test_bad_input_exits_with_2_and_a_message_and_writes_nothing(
    world, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    files = {"taken.tsv": "\n", "names.txt": "e1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = run_here(*arguments.replace("BUNDLE", str(world.path)).split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


WITHOUT_TRAINING = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["torch", "onnxscript", "optuna", "matplotlib", "psutil"]))
import linkwell, linkwell.cli.main

def ask(address):
    from threading import Thread

    def call():
        try:
            print(len(linkwell.connect(address).predict_tail("person1", "lives_in", explain=True)))
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    Thread(target=call).start()

linkwell.serve(sys.argv[1], port=0, http_port=0, on_ready=ask)
print(linkwell.predict(sys.argv[1], all=True, relation="based_in", out="all.parquet").queries)
sys.argv[1:] = ["train", "facts.tsv", "--out", "run"]
linkwell.cli.main.main()
"""


def test_without_torch_serving_works_and_training_says_what_to_install(reranked, tmp_path):
    command = [sys.executable, "-c", WITHOUT_TRAINING, reranked / "bundle"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "10\n200\n"), result.stderr
    assert "train extra" in result.stderr
