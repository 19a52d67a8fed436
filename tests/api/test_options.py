"""An option is declared once. Each test here goes through all that are, a new one included."""

import inspect
import pydoc
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import typer

import linkwell
from commands import run_here
from linkwell.cli.main import app
from linkwell_core.keywords import options_of
from linkwell_core.ranking.options import LoadOptions, PredictOptions
from linkwell_core.ranking.ranker import Ranker
from linkwell_serving import wire
from linkwell_serving.client import Client
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.live.snapshot import Snapshot
from linkwell_serving.predictor import Predictor
from linkwell_serving.server.scheduler import Scheduler, Task
from linkwell_serving.server.service import Service
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.torchserve import Handler
from linkwell_training.runs.options import AlignOptions, SearchOptions, TrainOptions, UpdateOptions

QUERY = {"head": "person700", "relation": "lives_in"}
NAMES = {"types": ("city", "firm"), "candidates": ("city5", "firm2")}
RELEASED_FLAGS = {
    "train": "--out --model --time-limit --epochs --seed --config --cell --no-rerank --columns "
    "--labels --target-relation --device --resume --force",
    "search": "--out --time-limit --model --strategy --cluster --seed --config --no-rerank "
    "--columns --labels --target-relation --device --resume --force",
    "update": "--out --retract --retract-entity --retract-relation --labels --time-limit --epochs "
    "--columns --device --resume --force",
    "align": "--seeds --out --reference --method --strategy --time-limit --seed --config --columns "
    "--device --force",
    "evaluate": "--split --json --columns --device --exact",
    "predict": "--out --head --tail --relation --all -k --include-known --explain --type "
    "--candidates --seen --no-rerank --exact --cluster --columns --device --force",
    "explain": "--head --relation --tail --paths --no-rerank --exact --device",
    "find": "-k --type",
    "similar": "-k --type",
    "serve": "--host --port --http-port --health-port --no-rerank --exact --device --workers "
    "--max-queue --grace --log-format --tls-cert --tls-key --tls-client-ca --token-file "
    "--allow-unauthenticated",
    "bench": "-k --workers --no-rerank --exact --device --time-limit --json",
}


def flags_of(command):
    return {param.name: param for param in typer.main.get_command(app).commands[command].params}


def unusual(option):
    if option.kind is bool:
        return not option.default
    return NAMES[option.name] if option.default == () else option.default + 1


@pytest.fixture(scope="module")
def model(labelled):
    return linkwell.load(labelled)


@pytest.fixture(scope="module")
def client(model):
    """Of the real service, in this process, where the tests can see what reaches the ranker."""

    def method(name):
        def answer(request, context):
            outcomes, ended = [], threading.Event()
            on_end = lambda outcome: (outcomes.append(outcome), ended.set())  # noqa: E731
            scheduler.begin(Task(service.answer(name, request), np.inf, on_end))
            ended.wait(60)
            return outcomes[0]

        return grpc.unary_unary_rpc_method_handler(answer)

    scheduler, server = Scheduler(8, 100, lambda size: None), grpc.server(ThreadPoolExecutor(1))
    service = Service(partial(Snapshot.of, model), None, scheduler)
    methods = {name: method(name) for name in wire.REQUESTS}
    server.add_registered_method_handlers(wire.SERVICE.full_name, methods)
    with linkwell.connect(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}") as client:
        server.start()
        yield client
    server.stop(0)
    scheduler.close()


# Given facts reach it as knowledge, and have their own tests.
PLAIN = [option for option in options_of(PredictOptions) if option.name != "given"]


@pytest.mark.parametrize("option", PLAIN, ids=lambda option: option.name)
def test_a_predict_option_reaches_the_ranker_by_every_way_in(
    option, labelled, model, client, tmp_path, monkeypatch
):
    name, value = option.name, unusual(option)
    given, flag = {name: value}, flags_of("predict")[name].opts[0]
    if option.command_line.get("from_file"):
        (tmp_path / "names").write_text("\n".join(value))
        words = [flag, tmp_path / "names"]
    elif isinstance(value, tuple):
        words = [word for each in value for word in (flag, each)]
    else:
        words = [flag] if option.kind is bool else [flag, value]
    (queries := tmp_path / "queries.tsv").write_text("person700\tlives_in\n")
    handler = Handler()
    handler.initialize(SimpleNamespace(system_properties={"model_dir": labelled, "gpu_id": None}))
    single = "--head", "person700", "--relation", "lives_in"
    ways = {
        "Python": lambda: model.predict_tail(**QUERY, **given),
        "Python, a batch": lambda: model.predict_batch([linkwell.Query(**QUERY)], **given),
        "Python, bulk": lambda: linkwell.predict(
            labelled, queries, out=tmp_path / "a.csv", **given
        ),
        "gRPC": lambda: client.predict_tail(**QUERY, **given),
        "gRPC, heads": lambda: client.predict_head("city5", "lives_in", **given),
        "gRPC, a batch": lambda: client.predict_batch([linkwell.Query(**QUERY)], **given),
        "TorchServe": lambda: handler.handle([{"body": QUERY | given}], None),
        "CLI": lambda: run_here("predict", labelled, *single, *words),
        "CLI, bulk": lambda: run_here("predict", labelled, queries, "--out", out, *words),
    }
    out, rank, seen = tmp_path / "b.csv", Ranker.rank, []
    monkeypatch.setattr(Ranker, "rank", lambda *own: seen.extend(own[1]) or rank(*own))
    expected = {own.name: own.default for own in options_of(PredictOptions)} | given
    for way, ask in ways.items():
        seen.clear()
        ask()
        assert {field: getattr(seen[-1].options, field) for field in expected} == expected, way


def test_the_proto_has_the_predict_options_and_no_others():
    assert {"k", *pb.PredictOptions.DESCRIPTOR.fields_by_name} == {
        *PredictOptions.__struct_fields__
    }


@pytest.mark.parametrize(
    ("function", "command", "record"),
    [
        (linkwell.predict, "predict", PredictOptions),
        (linkwell.predict, "predict", LoadOptions),
        (linkwell.load, "explain", LoadOptions),
        (linkwell.serve, "serve", ServerSettings),
        (linkwell.train, "train", TrainOptions),
        (linkwell.search, "search", SearchOptions),
        (linkwell.update, "update", UpdateOptions),
        (linkwell.align, "align", AlignOptions),
        (Predictor.predict_tail, "predict", PredictOptions),
        (Client.predict_batch, "predict", PredictOptions),
    ],
)
def test_help_shows_every_option(function, command, record):
    for option in options_of(record):
        assert inspect.signature(function).parameters[option.name].default == option.default
        assert f"{option.name}: {option.meaning}" in pydoc.render_doc(function)
        assert option.meaning[1:] in flags_of(command)[option.name].help


@pytest.mark.parametrize("kind", [Predictor, Client])
def test_both_kinds_of_model_have_the_protocols_methods_and_help(kind):
    for name, declared in vars(linkwell.LinkPredictor).items():
        if not name.startswith("_"):
            own = getattr(kind, name)
            assert inspect.signature(own) == inspect.signature(declared)
            assert declared.__doc__.splitlines()[0] in pydoc.render_doc(own)


@pytest.mark.parametrize("command", RELEASED_FLAGS)
def test_released_flags_keep_their_names_and_variables(command):
    variables = {param.opts[0]: param.envvar for param in flags_of(command).values()}
    for flag in RELEASED_FLAGS[command].split():
        assert variables[flag] == "LINKWELL_" + flag.lstrip("-").replace("-", "_").upper()


@pytest.mark.parametrize(
    ("words", "env", "rerank"),
    [([], {}, True), (["--no-rerank"], {}, False), ([], {"LINKWELL_NO_RERANK": "1"}, False)],
)
def test_an_option_that_is_on_by_default_has_a_flag_that_turns_it_off(
    monkeypatch, words, env, rerank
):
    seen = []
    monkeypatch.setattr("linkwell_serving.server.process.run_server", lambda s, _: seen.append(s))
    assert run_here("serve", "bundle", "--grace", "2m", *words, env=env).returncode == 0
    assert seen == [ServerSettings(bundles="bundle", grace="2m", rerank=rerank)]


@pytest.mark.parametrize(
    ("in_file", "words", "rerank"),
    [("true", [], True), ("false", [], False), ("true", ["--no-rerank"], False)],
)
def test_a_settings_file_holds_unless_a_flag_overrides_it(
    monkeypatch, tmp_path, in_file, words, rerank
):
    def note_and_stop(job, *_):
        seen.append(job.chosen)
        raise linkwell.InputError

    seen = []
    monkeypatch.setattr("linkwell_training.train.train", note_and_stop)
    (config := tmp_path / "settings.toml").write_text(f"rerank = {in_file}\nseed = 5\nepochs = 2")
    run_here("train", "facts.tsv", "--out", tmp_path, "--config", config, "--seed", 0, *words)
    assert seen == [{"rerank": rerank, "seed": 0, "epochs": 2}]


def test_an_unknown_keyword_is_an_error(labelled, model, client, tmp_path):
    for call in (
        lambda: model.predict_tail(**QUERY, rerank=False),
        lambda: client.predict_batch([], rerank=False),
        lambda: linkwell.evaluate(labelled, "facts.tsv", rerank=False),
        lambda: linkwell.load(labelled, k=3),
        lambda: linkwell.predict(labelled, all=True, out=tmp_path / "a.csv", top=3),
        lambda: linkwell.serve(labelled, bundles="other"),
        lambda: linkwell.bench(labelled, port=1),
        lambda: linkwell.search("facts.tsv", tmp_path, epochs=1),
        lambda: linkwell.update("run", out=tmp_path, seed=1),
        lambda: linkwell.align("left.tsv", "right.tsv", "seeds.tsv", tmp_path, resume=True),
    ):
        with pytest.raises(TypeError, match="has no keyword argument"):
            call()


def test_values_may_be_numpys_and_names_any_collection(model):
    expected = model.predict_tail(**QUERY, k=2, include_known=True, candidates=["city5", "city7"])
    for names in ({"city5", "city7"}, np.array(["city5", "city7"]), iter(["city5", "city7"])):
        asked = {"include_known": np.True_, "candidates": names, "types": None}
        assert model.predict_tail(*QUERY.values(), np.int64(2), **asked) == expected
    with pytest.raises(linkwell.InputError, match="explain cannot be 'no': expected bool"):
        model.predict_tail(**QUERY, explain="no")
