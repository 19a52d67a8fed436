"""Publishes 20 bundles to a server under load, every fourth one damaged, and checks each answer."""

import asyncio
import itertools
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import onnx
import uvloop

import linkwell
from benchmarks.serving.served import megabytes, parser, server
from linkwell_core.bundle import storage as bundle
from linkwell_serving.bench.load import PREDICT_TAIL
from linkwell_serving.bench.sizing import tail_requests
from linkwell_serving.generated import link_prediction_pb2 as pb

RELOADS, CALLERS, QUERIES = 20, 64, 200
TOLERANCE = 1e-3
DAMAGED_SECONDS = 4  # for the server to try a damaged bundle, before the next one comes


def write_variant(source: Path, folder: Path, scale: float, probe_scale: float) -> None:
    """The same model with its query vectors scaled, so that each version gives other scores."""
    original = bundle.read_bundle(source)
    contents = original.contents
    folder.mkdir()
    for name in (bundle.ENCODER, *(bundle.NETWORKS[network] for network in contents.networks)):
        stored = original.files[name]()
        (folder / name).write_bytes(stored.read_bytes() if isinstance(stored, Path) else stored)
    encoder = onnx.load(folder / bundle.ENCODER)
    [output] = encoder.graph.output
    encoder.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(scale), "scale"))
    encoder.graph.node.append(onnx.helper.make_node("Mul", [output.name, "scale"], ["scaled"]))
    output.name = "scaled"
    onnx.save(encoder, folder / bundle.ENCODER)
    probes = replace(contents.probes, scores=contents.probes.scores * np.float32(probe_scale))
    bundle.write_bundle(folder, replace(contents, probes=probes))


def damage(folder: Path, kind: int) -> None:
    table = folder / bundle.TABLE
    match kind:
        case 0:
            table.write_bytes(table.read_bytes()[:-1000])
        case 1:
            table.write_bytes(table.read_bytes()[:-1] + b"\x7f")
        case 2:
            (folder / bundle.ENCODER).unlink()
        case 3:
            (folder / bundle.MANIFEST).write_text("{")


def prepare(source: Path, folder: Path, requests: list[bytes]) -> tuple[list, dict]:
    """Each bundle with its version, or None if damaged; and each version's own answers."""
    queries = [(r.head, r.relation, None) for r in map(pb.PredictTailRequest.FromString, requests)]
    bundles, expected = [], {}
    for number in range(RELOADS + 1):
        path, scale = folder / f"v{number}", 1 + number / 20
        # The last has sound checksums, but does not give the scores that it says it does.
        write_variant(source, path, scale, 1 if number == RELOADS else scale)
        if number and number % 4 == 0:
            damage(path, number // 4 - 1)
            bundles.append((path, None))
            continue
        model = linkwell.load(path)
        version = model.model_info().model_version
        expected[version] = [answer.predictions for answer in model.predict_batch(queries)]
        bundles.append((path, version))
    return bundles, expected


def agrees(reply: pb.PredictTailResponse, expected: list[linkwell.Prediction]) -> bool:
    """Entities may swap places only within the tolerance."""
    own = {p.entity: p.score for p in expected}
    return len(reply.predictions) == len(expected) and all(
        abs(p.score - e.score) < TOLERANCE
        and abs(own.get(p.entity, expected[-1].score) - p.score) < TOLERANCE
        for p, e in zip(reply.predictions, expected, strict=True)
    )


async def trial(address, process, root: Path, bundles, expected, requests) -> None:
    outcomes, first_seen, delays, memory = Counter(), {}, [], []
    supply, is_over = itertools.cycle(enumerate(requests)), False

    async def caller(call) -> None:
        while not is_over:
            at, request = next(supply)
            try:
                reply = pb.PredictTailResponse.FromString(await call(request, timeout=10))
            except grpc.RpcError as error:
                outcomes[error.code().name] += 1
                continue
            first_seen.setdefault(reply.model_version, time.monotonic())
            is_right = agrees(reply, expected[reply.model_version][at])
            outcomes["right" if is_right else "wrong"] += 1

    async with grpc.aio.insecure_channel(address) as channel:
        call = channel.unary_unary(PREDICT_TAIL)
        callers = asyncio.gather(*(caller(call) for _ in range(CALLERS)))
        await asyncio.sleep(2)
        for path, version in bundles:
            memory.append(megabytes(process))
            path.rename(root / path.name)
            published = time.monotonic()
            while version not in first_seen and time.monotonic() < published + (
                60 if version else DAMAGED_SECONDS
            ):
                await asyncio.sleep(0.05)
            if version:
                delays.append(first_seen[version] - published)
                await asyncio.sleep(0.5)
        is_over = True
        await callers
    print(f"Calls: {dict(outcomes)}; versions that answered: {len(first_seen)} of {len(expected)}")
    print(f"To take effect: median {statistics.median(delays):.1f} s, longest {max(delays):.1f} s")
    print("Megabytes before each reload:", *(f"{value:.0f}" for value in memory))


def main() -> None:
    arguments, passed_on = parser(__doc__).parse_known_args()
    requests = tail_requests(arguments.bundle, QUERIES)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as root:
        [(first, _), *later], expected = prepare(arguments.bundle, Path(scratch), requests)
        pairs = [
            pair for two in itertools.pairwise(expected.values()) for pair in zip(*two, strict=True)
        ]
        differing = statistics.mean(
            max(abs(a.score - b.score) for a, b in zip(*pair, strict=True)) > TOLERANCE
            for pair in pairs
        )
        print(f"{differing:.1%} of the answers differ between one version and the next")
        first.rename(Path(root, first.name))
        with server(Path(root), passed_on) as (process, address):
            uvloop.run(trial(address, process, Path(root), later, expected, requests))


if __name__ == "__main__":
    main()
