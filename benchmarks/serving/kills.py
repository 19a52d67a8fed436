"""Kills servers during writes and reloads, and stops PostgreSQL. No acknowledged write may be lost.

Two replicas share a journal. Give two bundles of one graph, which are published in turn.
"""

import random
import shutil
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import linkwell
from benchmarks.postgres import postgres
from benchmarks.serving.live import Facts
from benchmarks.serving.served import parser, server

OUTAGE_SECONDS, SETTLING_SECONDS = 10, 15


class Replica:
    def __init__(self, models: Path, options: list[str]) -> None:
        self._models, self._options = models, options
        self.start()

    def start(self) -> None:
        self.stack = ExitStack()
        self.process, address = self.stack.enter_context(server(self._models, self._options))
        self.client = linkwell.connect(address, timeout=10)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.stack.close()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("other_bundle", type=Path)
    options.add_argument("--kills", type=int, default=20)
    options.add_argument("--sqlite", action="store_true", help="in place of PostgreSQL")
    arguments, others = options.parse_known_args()
    bundles, rng, stop = (
        (arguments.bundle, arguments.other_bundle),
        random.Random(0),
        threading.Event(),
    )
    facts, acknowledged, reads = Facts(bundles[0]), dict[linkwell.Fact, bool](), Counter[str]()
    supply, asked = iter(dict.fromkeys(facts.mixed(50_000))), facts.like(200)

    def write() -> None:
        """A write that fails may or may not have happened, so its facts are not checked."""
        while not stop.wait(0.03):
            client, is_added = rng.choice(replicas).client, rng.random() < 0.8 or not acknowledged
            own = [next(supply) for _ in range(5)] if is_added else [rng.choice([*acknowledged])]
            acknowledged.pop(own[0], None)
            with suppress(linkwell.UnavailableError):
                (client.add_facts if is_added else client.retract_facts)(own)
                acknowledged.update(dict.fromkeys(own, is_added))

    def read() -> None:
        """From the replica that is not being killed, with no revision to wait for."""
        while not stop.wait(0.01):
            try:
                reader.predict_tail(*rng.choice(asked)[:2])
                reads["answered"] += 1
            except linkwell.LinkwellError as error:
                reads[error.status] += 1

    with ExitStack() as stack:
        models = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = None if arguments.sqlite else stack.enter_context(postgres())
        journal = database.new_database() if database else models / "journal.db"
        shutil.copytree(bundles[0], models / "v0")
        replicas = [Replica(models, [*others, f"--journal={journal}"]) for _ in range(2)]
        _, address = stack.enter_context(server(models, [*others, f"--journal={journal}"]))
        reader = linkwell.connect(address)
        stack.callback(lambda: [replica.stack.close() for replica in replicas])
        stack.callback(stop.set)
        threads = [threading.Thread(target=work) for work in (write, read)]
        for thread in threads:
            thread.start()
        for kill in range(1, arguments.kills + 1):
            shutil.copytree(bundles[kill % 2], models / ".next").rename(models / f"v{kill}")
            time.sleep(rng.uniform(0.5, 3))
            (victim := replicas[kill % 2]).kill()
            victim.start()
            shutil.rmtree(models / f"v{kill - 1}")
            if database and kill == arguments.kills // 2:
                database.crash()
                before = reads["answered"]
                time.sleep(OUTAGE_SECONDS)
                print(f"{reads['answered'] - before:,} reads were answered without PostgreSQL")
                database.start()
        stop.set()
        for thread in threads:
            thread.join()
        time.sleep(SETTLING_SECONDS)

        clients = [reader, *(replica.client for replica in replicas)]
        queries = [fact[:2] for fact in (*asked, *rng.sample([*acknowledged], 300))]
        lists = [
            [[own.entity for own in answer.predictions] for answer in client.predict_batch(queries)]
            for client in clients
        ]
        lost = sum(
            score.known != is_added
            for client in clients
            for score, is_added in zip(
                client.score_triples([*acknowledged]), acknowledged.values(), strict=True
            )
        )
        print(f"{arguments.kills} kills; of {len(acknowledged):,} acknowledged facts, {lost} lost")
        print(f"reads from a third server: {dict(reads)}")
        same = sum(a == b == c for a, b, c in zip(*lists, strict=True))
        print(f"the three give the same top 10 for {same} of {len(queries)} queries")


if __name__ == "__main__":
    main()
