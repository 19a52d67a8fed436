"""The real CLI, with gates that let a test order events without timing them.

Files in the server's folder control it: `hold` stops compute, `hold-load` stops
loading, `poison` fails each batch with entity e13, `broken` makes the encoder fail, and
`impatient`, `impatient-secrets` and `impatient-http` shorten timeouts. `hold-NAME` stops
and `end-NAME` ends the thread that reaches a place in PLACES.
"""

import os
import sys
import time

import grpc._server

from linkwell.cli import main as cli
from linkwell_serving.backends.scorer import OnnxScorer
from linkwell_serving.predictor import Predictor
from linkwell_serving.server import loader, process, watchdog
from linkwell_serving.server.loader import Versions
from linkwell_serving.server.scheduler import Scheduler
from linkwell_serving.server.transport import credentials, http_connections
from linkwell_serving.server.transport.credentials import Credentials
from linkwell_serving.server.transport.unary import UnaryMethods

PLACES = {
    "loader": (Versions, "poll"),
    "secrets": (Credentials, "refresh"),
    "singles": (Scheduler, "_run_singles"),
    "parts": (Scheduler, "_run_part"),
    "calls": (UnaryMethods, "_handle"),
    "grpcio": (grpc._server, "_process_event_and_continue"),
    "triples": (Predictor, "score_triples"),
}


def main(folder, arguments, environment, is_gated):
    """In a forked process. What it prints goes to the files `out` and `log`."""
    for descriptor, name in ((1, "out"), (2, "log")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    loader._POLL_SECONDS = credentials._REFRESH_SECONDS = 0.1
    process.TICK_SECONDS = watchdog.TICK_SECONDS = 0.05
    process._QUIET_SECONDS = 0.2
    if is_gated:
        add_gates(folder)
    sys.argv[1:] = arguments
    cli.main()


def add_gates(folder):
    loader._MAX_BATCH_THREADS = 1  # so that one held batch holds up the queue, on any machine
    load, search, encode = Predictor.__init__, Predictor.search, OnnxScorer.encode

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
    Predictor.__init__, Predictor.search, OnnxScorer.encode = gated_load, gated_search, gated_encode
    if (folder / "impatient").exists():
        watchdog.STUCK_SECONDS = 0.3
    if (folder / "impatient-secrets").exists():
        watchdog.STALE_SECONDS = 1
    if (folder / "impatient-http").exists():
        http_connections.REQUEST_SECONDS = http_connections.KEEP_ALIVE_SECONDS = 1
        http_connections._SWEEP_SECONDS = 0.05
        http_connections._SLOW_BYTES_PER_SECOND = 2**30
