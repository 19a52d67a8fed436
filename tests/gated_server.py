"""The real CLI, with gates that let a test order events without timing them.

Files in the folder that is the first argument steer it: `hold` stops compute, `hold-load` stops
loading, `poison` fails each batch with entity e13, `broken` makes the encoder fail, and
`impatient`, `impatient-secrets` and `impatient-http` shorten timeouts. `hold-NAME` stops
and `end-NAME` ends the thread that reaches a place in PLACES.
"""

import sys
import time
from pathlib import Path

import grpc._server
from linkwell_serving.backends.encoder import Encoder

from linkwell.cli import main as cli
from linkwell_serving.predictor import Predictor
from linkwell_serving.server import watchdog
from linkwell_serving.server.scheduler import Scheduler
from linkwell_serving.server.transport import http_connections
from linkwell_serving.server.transport.credentials import Credentials
from linkwell_serving.server.transport.unary import UnaryMethods
from linkwell_serving.server.versions import Versions

PLACES = {
    "loader": (Versions, "poll"),
    "secrets": (Credentials, "refresh"),
    "singles": (Scheduler, "_run_singles"),
    "parts": (Scheduler, "_run_part"),
    "calls": (UnaryMethods, "_handle"),
    "grpcio": (grpc._server, "_process_event_and_continue"),
    "triples": (Predictor, "score_triples"),
}

folder = Path(sys.argv.pop(1))
load, search, encode = Predictor.__init__, Predictor.search, Encoder.__call__


def wait_while(gate):
    while (folder / gate).exists():
        (folder / f"reached-{gate}").touch()
        time.sleep(0.005)


def gated_load(self, *arguments):
    wait_while("hold-load")
    load(self, *arguments)


def gated_search(self, lookups):
    names = [self.vocabulary.entities.names[lookup.entity] for lookup in lookups]
    with (folder / "batches").open("a") as batches:
        print(*names, file=batches)
    wait_while("hold")
    if "e13" in names and (folder / "poison").exists():
        raise KeyError("inner detail")
    return search(self, lookups)


def gated_encode(self, *ids):
    if (folder / "broken").exists():
        raise RuntimeError("the device is lost")
    return encode(self, *ids)


def gated(name, function):
    def passing(*arguments):
        wait_while(f"hold-{name}")
        if (folder / f"end-{name}").exists():
            raise SystemExit
        return function(*arguments)

    return passing


for name, place in PLACES.items():
    setattr(*place, gated(name, getattr(*place)))
Predictor.__init__, Predictor.search, Encoder.__call__ = gated_load, gated_search, gated_encode
if (folder / "impatient").exists():
    watchdog.STUCK_SECONDS = 1
if (folder / "impatient-secrets").exists():
    watchdog.STALE_SECONDS = 3
if (folder / "impatient-http").exists():
    http_connections.REQUEST_SECONDS = http_connections.KEEP_ALIVE_SECONDS = 1
    http_connections._SLOW_BYTES_PER_SECOND = 2**30
cli.main()
