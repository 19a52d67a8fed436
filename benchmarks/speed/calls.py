"""Times each kind of call through Python, gRPC, HTTP and the CLI, beside a plain query.

The calls are about random known facts. Each kind is timed by itself, with new names for each call.
"""

import argparse
import http.client
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
from google.protobuf import json_format

import linkwell
from benchmarks.serving.served import SERVICE, server
from benchmarks.workload import K, machine
from linkwell import Fact, Query
from linkwell_serving.predictor import Predictor
from linkwell_serving.wire import REQUESTS

BATCH_SIZE, DEEP_K, WARM_UP = 256, 1000, 5
PLAIN, UNKNOWN = "PredictTail", "PredictTail, an unknown name"
# The call's method and fields, and the same in Python.
Call = tuple[str, dict, Callable[[Predictor], object]]


def calls_about(model: Predictor, fact: Fact, others: list[Fact]) -> dict[str, Call]:
    head, relation, tail = fact
    typo, query = f"{head[:-1]}~{head[-1]}", {"head": head, "relation": relation, "k": K}
    queries = [Query(own.head, own.relation) for own in others]
    batch = {"queries": [{"head": own.head, "relation": own.relation} for own in others], "k": K}
    guess = fact._replace(tail=others[0].tail)
    likely = fact._replace(tail=model.predict_tail(head, relation, K)[-1].entity)

    def tails(k: int = K, **options: bool) -> Call:
        fields = query | {"k": k, "options": options}
        return "PredictTail", fields, lambda m: m.predict_tail(head, relation, k, **options)

    def find(text: str) -> Call:
        return "FindEntities", {"text": text, "k": K}, lambda m: m.find_entities(text, K)

    def many(**options: bool) -> Call:
        fields = batch | {"options": options}
        return "PredictBatch", fields, lambda m: m.predict_batch(queries, K, **options)

    def about(own: Fact, kind: str) -> dict[str, Call]:
        triples = {"triples": [own._asdict()]}
        return {
            f"ScoreTriples, {kind}": ("ScoreTriples", triples, lambda m: m.score_triples([own])),
            f"Explain, {kind}": ("Explain", own._asdict(), lambda m: m.explain(*own)),
        }

    return {
        PLAIN: tails(),
        "PredictHead": (
            "PredictHead",
            {"tail": tail, "relation": relation, "k": K},
            lambda m: m.predict_head(tail, relation, K),
        ),
        "PredictTail, seen": tails(seen=True),
        "PredictTail, with known facts": tails(include_known=True),
        "PredictTail, with evidence": tails(explain=True),
        UNKNOWN: (PLAIN, query | {"head": typo}, lambda m: m.predict_tail(typo, relation, K)),
        "FindEntities, a name's start": find(head[:-1] or head),
        "FindEntities, one letter": find(head[-1]),
        "FindEntities, a typo": find(typo),
        "SimilarEntities": (
            "SimilarEntities",
            {"entity": head, "k": K},
            lambda m: m.similar_entities(head, K),
        ),
        "PredictRelation": (
            "PredictRelation",
            {"head": head, "tail": tail, "k": K},
            lambda m: m.predict_relation(head, tail, K),
        ),
        "GetEntity": ("GetEntity", {"entity": head}, lambda m: m.get_entity(head)),
        **about(likely, "a predicted tail"),
        **about(guess, "a random tail"),
        f"PredictTail, k = {DEEP_K:,}": tails(DEEP_K),
        f"PredictBatch of {BATCH_SIZE}": many(),
        f"PredictBatch of {BATCH_SIZE}, seen": many(seen=True),
    }


def in_python(model: Predictor, call: Call) -> Callable[[], object]:
    def ask() -> None:
        with suppress(linkwell.UnknownNameError):
            call[2](model)

    return ask


def over_grpc(channel: grpc.Channel, call: Call) -> Callable[[], object]:
    method, fields, _ = call
    request = json_format.ParseDict(fields, REQUESTS[method]()).SerializeToString()
    send = channel.unary_unary(f"{SERVICE}/{method}")

    def ask() -> None:
        try:
            send(request)
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.NOT_FOUND, error

    return ask


def over_http(connection: http.client.HTTPConnection, call: Call) -> Callable[[], object]:
    path, body = f"/v1/{call[0]}", json.dumps(call[1]).encode()

    def ask() -> None:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        assert reply.read() and reply.status in (200, 404)

    return ask


def median_ms(rounds: list[dict[str, Call]], prepare: Callable, way: object) -> dict[str, float]:
    medians = {}
    for title in rounds[0]:
        seconds = []
        for calls in rounds[: 2 * WARM_UP if "Batch" in title else None]:
            ask, started = prepare(way, calls[title]), time.perf_counter()
            ask()
            seconds.append(time.perf_counter() - started)
        medians[title] = 1000 * statistics.median(seconds[WARM_UP:])
    return medians


def command_seconds(bundle: Path, fact: Fact) -> dict[str, float]:
    query, taken = ["--head", fact.head, "--relation", fact.relation], {}
    commands = {"predict": query, "explain": [*query, "--tail", fact.tail]}
    for verb, arguments in (commands | {"find": [fact.head], "similar": [fact.head]}).items():
        command, started = [sys.executable, "-m", "linkwell", verb, bundle], time.perf_counter()
        subprocess.run([*command, *arguments], check=True, capture_output=True)
        taken[verb] = time.perf_counter() - started
    return taken


def measure(bundle: Path, count: int) -> None:
    model, rng = linkwell.load(bundle), np.random.default_rng(0)
    drawn = rng.choice(model.knowledge.links.facts(), (WARM_UP + count, 1 + BATCH_SIZE))
    facts = [model.vocabulary.decode(own) for own in drawn]
    rounds = [calls_about(model, own[0], own[1:]) for own in facts]
    print(f"\n{bundle}: {model.knowledge.entity_count:,} entities; {machine()}")
    columns = {"Python": median_ms(rounds, in_python, model)}
    del model
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with server(bundle, [f"--http-port={port}"]) as (_, address):
        with grpc.insecure_channel(address) as channel:
            columns["gRPC"] = median_ms(rounds, over_grpc, channel)
        connection = http.client.HTTPConnection("127.0.0.1", port)
        columns["HTTP"] = median_ms(rounds, over_http, connection)
    print(f"| Median ms, and times a plain query's | {' | '.join(columns)} |")
    for title in rounds[0]:
        cells = (f"{own[title]:.2f}, {own[title] / own[PLAIN]:.1f}x" for own in columns.values())
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    seconds = command_seconds(bundle, facts[0][0])
    print("Whole commands:", ", ".join(f"{verb} {own:.1f} s" for verb, own in seconds.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=50)
    arguments = parser.parse_args()
    for bundle in arguments.bundles:
        measure(bundle, arguments.rounds)


if __name__ == "__main__":
    main()
