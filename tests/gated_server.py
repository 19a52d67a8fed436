"""The real CLI, with gates that let a test order events without timing them.

Files in the folder that is the first argument steer it: `hold` stops compute, `hold-load` stops
loading, `poison` fails each batch with entity e13, `broken` makes the encoder fail, and
`impatient` shortens the wait for a stuck batch.
"""

import sys
import time
from pathlib import Path

from linkwell import cli
from linkwell_serving.encoder import Encoder
from linkwell_serving.predictor import Predictor
from linkwell_serving.server import watchdog

folder = Path(sys.argv.pop(1))
load, search, encode = Predictor.__init__, Predictor.search, Encoder.__call__


def wait_while(gate):
    while (folder / gate).exists():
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


Predictor.__init__, Predictor.search, Encoder.__call__ = gated_load, gated_search, gated_encode
watchdog.STUCK_SECONDS = 1 if (folder / "impatient").exists() else watchdog.STUCK_SECONDS
cli.main()
