"""The speed of a server with a journal: given facts, writes, and reads beside them.

Written facts look like the bundle's own. Each joins two entities that have its relation, and in
every second one an end is new. A new entity gets about 20 facts.
"""

import itertools
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import uvloop

import linkwell
from benchmarks.postgres import postgres
from benchmarks.serving.load import with_callers
from benchmarks.serving.served import parser, server
from benchmarks.workload import K, machine
from linkwell_core.bundle.storage import read_bundle
from linkwell_serving.bench.sizing import tail_requests

BATCH, FACTS_EACH, OVERLAY, WRITES_A_SECOND, CALLERS = 100, 20, 100_000, 100, 64


class Facts:
    def __init__(self, bundle: Path) -> None:
        contents, self._rng = read_bundle(bundle).contents, np.random.default_rng(0)
        self._vocabulary, self._facts = contents.vocabulary, contents.learnt_facts
        self._facts = self._facts[self._facts[:, 1].argsort(kind="stable")]
        self._relations, self._names = self._facts[:, 1].copy(), itertools.count()

    def like(self, count: int) -> list[linkwell.Fact]:
        facts = self._facts[self._rng.integers(len(self._facts), size=count)]
        ends = (self._relations.searchsorted(facts[:, 1], side) for side in ("left", "right"))
        facts[:, 2] = self._facts[self._rng.integers(*ends), 2]
        return self._vocabulary.decode(facts)

    def of_a_new_entity(self) -> list[linkwell.Fact]:
        name = f"new entity {next(self._names)}"
        return [fact._replace(head=name) for fact in self.like(FACTS_EACH)]

    def mixed(self, count: int) -> list[linkwell.Fact]:
        """In a random order, so that a new entity's facts come in many writes."""
        facts = self.like(count // 2)
        while len(facts) < count:
            facts += self.of_a_new_entity()
        return [facts[at] for at in self._rng.permutation(count)]


def milliseconds(times: list[float]) -> str:
    return f"median {1000 * statistics.median(times):.1f} ms, at most {1000 * max(times):.0f} ms"


def print_given(client, facts: Facts) -> None:
    times = []
    for given in (facts.of_a_new_entity() for _ in range(200)):
        started = time.perf_counter()
        client.predict_tail(given[0].head, given[0].relation, given=given)
        times.append(time.perf_counter() - started)
    print(f"a query with {FACTS_EACH} given facts about a new entity: {milliseconds(times)}")


def print_delay(writer, other: str, facts: Facts) -> None:
    reader, times = linkwell.connect(other), []
    for fact in facts.like(40):
        revision, started = writer.add_facts([fact]).revision, time.perf_counter()
        while reader.revision < revision:
            reader.get_entity(fact.head)
        times.append(time.perf_counter() - started)
    print(f"a write is seen by another server: {milliseconds(times)}")


def print_writing(client, facts: list[linkwell.Fact]) -> None:
    started = time.perf_counter()
    for start in range(0, len(facts), BATCH):
        client.add_facts(facts[start : start + BATCH])
    rate = len(facts) / (time.perf_counter() - started)
    print(f"{len(facts):,} facts in batches of {BATCH}: {rate:,.0f} a second")


@contextmanager
def single_writes(address: str, facts: list[linkwell.Fact]) -> Iterator[list[int]]:
    """At a fixed rate, whether or not the earlier ones have ended. Gives their revisions."""
    client, stop, supply, done = linkwell.connect(address), threading.Event(), iter(facts), []

    def write(due: float, gap: float) -> None:
        while not stop.wait(max(0, (due := due + gap) - time.monotonic())):
            done.append(client.add_facts([next(supply)]).revision)

    now, count = time.monotonic(), 10
    gap = count / WRITES_A_SECOND
    threads = [
        threading.Thread(target=write, args=(now - n * gap / count, gap)) for n in range(count)
    ]
    for thread in threads:
        thread.start()
    yield done
    stop.set()
    for thread in threads:
        thread.join()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options.add_argument("--seconds", type=float, default=2, help="of each load")
    options.add_argument("--rounds", type=int, default=7)
    arguments, others = options.parse_known_args()
    bundle, seconds = arguments.bundle, arguments.seconds
    facts, requests = Facts(bundle), tail_requests(bundle, 20_000, K)

    def rate(address: str) -> float:
        port = int(address.rpartition(":")[2])
        return uvloop.run(with_callers(port, requests, CALLERS, seconds)).answers_per_second

    print(machine())
    with ExitStack() as stack:
        journal = Path(stack.enter_context(tempfile.TemporaryDirectory()), "journal.db")
        if arguments.postgres:
            journal = stack.enter_context(postgres()).new_database()
        live = [*others, f"--journal={journal}"]
        _, address = stack.enter_context(server(bundle, live))
        client = linkwell.connect(address)
        print_given(client, facts)
        with server(bundle, live) as (_, other):
            print_delay(client, other, facts)

        _, plain = stack.enter_context(server(bundle, others))
        shares, writes = [], []
        for _ in range(arguments.rounds):
            with single_writes(address, facts.mixed(int(4 * seconds * WRITES_A_SECOND))) as done:
                started, busy = time.monotonic(), rate(address)
                writes.append(len(done) / (time.monotonic() - started))
            time.sleep(1)
            shares.append(busy / rate(plain))
        print(
            f"read rate under {statistics.median(writes):.0f} single writes a second, against a "
            f"server with no journal: {statistics.median(shares):.0%}"
        )
        print_writing(client, facts.mixed(OVERLAY))
        time.sleep(20)  # for the rows of the new entities
        shares = [rate(address) / rate(plain) for _ in range(arguments.rounds)]
        print(f"read rate with those in the overlay: {statistics.median(shares):.0%}")
        print_given(client, facts)


if __name__ == "__main__":
    main()
