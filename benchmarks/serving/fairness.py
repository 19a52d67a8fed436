"""Measures how much one heavy caller slows the others, on a random bundle with hubs.

The heavy caller repeats one call without a pause, from a process of its own. The others ask
after random pauses, and their time counts from when a call was due, so a stall is not hidden.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import random
import re
import socket
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import onnx
from google.protobuf import json_format
from onnx import TensorProto, helper, numpy_helper

from benchmarks.serving.served import SERVICE, server
from linkwell_core.bundle.contents import Contents, Probes
from linkwell_core.bundle.storage import ENCODER, ENCODER_INPUTS, write_bundle
from linkwell_core.graph.vocabulary import Names, Types, Vocabulary
from linkwell_core.ranking.top_k import best_of
from linkwell_core.rules.rules import Rules
from linkwell_core.rules.walking import MAX_LENGTH, NONE
from linkwell_serving.generated import link_prediction_pb2 as pb

RELATIONS, TYPES, HUBS = 40, 100, 4
RULES_PER_RELATION = 200
MOST = 10_000
MEAN_PAUSE_SECONDS = 0.05


def name(at: int) -> str:
    return f"https://example.org/entity/{at}"


def encoder_adding(relations: np.ndarray) -> onnx.ModelProto:
    """Its query vector is the entity's row plus one of `relations` [2R, D]."""
    (vector, relation), shape = ENCODER_INPUTS, ["B", relations.shape[1]]
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["relations", relation], ["shift"]),
            helper.make_node("Add", [vector, "shift"], ["query"]),
        ],
        "encoder",
        [
            helper.make_tensor_value_info(vector, TensorProto.FLOAT, shape),
            helper.make_tensor_value_info(relation, TensorProto.INT64, ["B"]),
        ],
        [helper.make_tensor_value_info("query", TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(relations, "relations")],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def random_rules(rng: np.random.Generator) -> Rules:
    count = RULES_PER_RELATION * RELATIONS
    bodies = np.full((count, MAX_LENGTH), NONE, np.int32)
    bodies[:, :3] = rng.integers(2 * RELATIONS, size=(count, 3))
    relations = np.arange(count) // RULES_PER_RELATION
    rules = Rules.uncounted(relations, bodies, np.zeros((count, 2), np.float32))
    return replace(rules, cases=rules.cases + 100, support=rules.support + 50)


def write_random_bundle(folder: Path, size: int, width: int) -> Path:
    """The first entities are hubs: each has two thirds of the graph as its tails in r0."""
    rng, names = np.random.default_rng(0), [*map(name, range(size))]
    of_hubs = [(hub, 0, tail) for hub in range(HUBS) for tail in range(size // 3, size)]
    others = rng.integers((size, RELATIONS, size), size=(3 * size, 3))
    facts = np.unique(np.concatenate([of_hubs, others]), axis=0)
    vocabulary = Vocabulary(
        Names("entity", names, {own: [f"Thing {at}"] for at, own in enumerate(names)}),
        Names("relation", [f"r{at}" for at in range(RELATIONS)]),
        types=Types({f"t{at}": range(at, size, TYPES) for at in range(TYPES)}),
    )
    table, relations = (rng.standard_normal((n, width), np.float32) for n in (size, 2 * RELATIONS))
    first = np.zeros(1, np.int64)
    contents = Contents(
        model="random",
        vocabulary=vocabulary,
        table=table,
        embedding_width=width,
        learnt_facts=facts,
        other_known_facts=facts[:0],
        retracted_facts=facts[:0],
        probes=Probes(first, first, *best_of((table[first] + relations[first]) @ table.T, 3)),
        metrics={},
        rules=random_rules(rng),
    )
    onnx.save(encoder_adding(relations), folder / ENCODER)
    write_bundle(folder, contents)
    return folder


def heavy_calls(size: int) -> dict[str, tuple[str, dict]]:
    """Each as large as the limits allow. Those named JSON go over HTTP."""
    names = [name(at) for at in random.Random(0).choices(range(size), k=MOST)]
    hub = {"head": name(0), "relation": "r0"}
    plain = [{"head": own, "relation": "r1"} for own in names]
    unknown = [{"head": f"{own}x", "relation": "r1"} for own in names]
    triples = [hub | {"head": name(at % HUBS), "tail": own} for at, own in enumerate(names)]
    types = [f"t{at}" for at in range(TYPES)]

    def tail(k: int = 10, **options: object) -> tuple[str, dict]:
        return "PredictTail", hub | {"k": k, "options": options}

    def batch(queries: list[dict], k: int = 10, **options: object) -> tuple[str, dict]:
        return "PredictBatch", {"queries": queries, "k": k, "options": options}

    return {
        "10,000 queries": batch(plain),
        "10,000 unknown names": batch(unknown),
        "One unknown name": ("PredictTail", hub | {"head": "no such thing " * 20}),
        "10,000 queries of a hub": batch([hub] * MOST),
        "The same, with known facts": batch([hub] * MOST, include_known=True),
        "10,000 queries, seen only": batch(plain, seen=True),
        "10,000 queries, 10,000 candidates": batch(plain, candidates=names),
        "10,000 triples of hubs": ("ScoreTriples", {"triples": triples}),
        "A hub": tail(),
        "A hub, with known facts": tail(include_known=True),
        "A hub, seen only": tail(seen=True),
        "A hub, 10,000 candidates": tail(candidates=names),
        "A hub, 100 types": tail(types=types),
        "A hub, k = 10,000, with known facts": tail(MOST, include_known=True),
        "A hub, k = 1,000, with evidence": tail(1000, explain=True),
        "Explain between hubs": ("Explain", hub | {"tail": name(1), "max_paths": 100}),
        "PredictRelation between hubs": ("PredictRelation", {"head": name(0), "tail": name(1)}),
        "FindEntities, all match": ("FindEntities", {"text": "e", "k": MOST, "types": types}),
        "FindEntities, none match": ("FindEntities", {"text": "no such thing " * 14}),
        "SimilarEntities": ("SimilarEntities", {"entity": name(0), "k": MOST, "types": types}),
        "GetEntity of a hub": ("GetEntity", {"entity": name(0)}),
        "JSON, 4 MB request": batch([query | {"head": "x" * 360} for query in plain]),
        "JSON, 100,000 predictions": batch(plain[:10], MOST),
    }


def grpc_caller(channel: grpc.Channel, method: str, fields: dict) -> Callable[[], object]:
    request = json_format.ParseDict(fields, getattr(pb, f"{method}Request")()).SerializeToString()

    def call() -> None:
        try:
            channel.unary_unary(f"{SERVICE}/{method}")(request)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise

    return call


def json_caller(port: int, method: str, fields: dict) -> Callable[[], object]:
    connection, body = http.client.HTTPConnection("127.0.0.1", port), json.dumps(fields)

    def call() -> None:
        connection.request("POST", f"/v1/{method}", body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        assert reply.read() and reply.status == 200

    return call


def repeat(address: str, http_port: int | None, method: str, fields: dict, started) -> None:
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    call = (
        json_caller(http_port, method, fields)
        if http_port
        else grpc_caller(channel, method, fields)
    )
    started.set()
    while True:
        call()


def milliseconds(channel: grpc.Channel, method: str, fields: dict, seconds: float) -> list[float]:
    request = json_format.ParseDict(fields, getattr(pb, f"{method}Request")()).SerializeToString()
    send, rng = channel.unary_unary(f"{SERVICE}/{method}").future, random.Random(0)
    taken, calls, due = [], [], time.monotonic()
    end = due + seconds
    while (due := due + rng.expovariate(1 / MEAN_PAUSE_SECONDS)) < end:
        time.sleep(max(0, due - time.monotonic()))
        calls.append(send(request, timeout=120))
        calls[-1].add_done_callback(lambda _, due=due: taken.append(time.monotonic() - due))
    for call in calls:
        call.result()
    return [1000 * one for one in taken]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=150_000)
    parser.add_argument("--width", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=4, help="for each figure")
    parser.add_argument("--only", default="", help="a pattern for the heavy calls' names")
    arguments, passed_on = parser.parse_known_args()
    entity = name(arguments.entities - 1)
    others = {"PredictTail": {"head": entity, "relation": "r1"}, "GetEntity": {"entity": entity}}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        http_port = probe.getsockname()[1]
    spawn = multiprocessing.get_context("spawn")

    def measure(title: str) -> list[float]:
        taken = [milliseconds(channel, *other, arguments.seconds) for other in others.items()]
        figures = (f"{np.median(own):.1f}, {np.percentile(own, 90):.0f}" for own in taken)
        print(f"| {title} | {' | '.join(figures)} | {os.getloadavg()[0]:.1f} |", flush=True)
        return [np.median(own) for own in taken]

    with tempfile.TemporaryDirectory() as folder:
        bundle = write_random_bundle(Path(folder), arguments.entities, arguments.width)
        with (
            server(bundle, [f"--http-port={http_port}", *passed_on]) as (_, address),
            grpc.insecure_channel(address) as channel,
        ):
            for other in others.items():
                grpc_caller(channel, *other)()
            print(f"| Median and 90th percentile, ms, beside | {' | '.join(others)} | Load |")
            alone, added = measure("Nothing"), {}
            for title, call in heavy_calls(arguments.entities).items():
                if not re.search(arguments.only, title):
                    continue
                port, started = http_port if "JSON" in title else None, spawn.Event()
                heavy = spawn.Process(target=repeat, args=(address, port, *call, started))
                heavy.start()
                try:
                    assert started.wait(60)
                    added[title] = max(np.subtract(measure(title), alone))
                    assert heavy.is_alive(), "the heavy call failed"
                finally:
                    heavy.kill()
                    heavy.join()
    worst = max(added, key=added.get)
    print(f"The most added to a median: {added[worst]:.1f} ms, by {worst}")


if __name__ == "__main__":
    main()
