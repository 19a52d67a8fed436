import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from linkwell_core.errors import OverloadedError
from linkwell_serving.batching import Batcher


class Doubler:
    """Records its batches, and holds the first until `gate` opens."""

    def __init__(self):
        self.batches, self.gate = [], threading.Event()

    def __call__(self, items):
        self.gate.wait(10)
        self.batches.append(list(items))
        return [2 * item for item in items]


def run(scenario):
    doubler = Doubler()
    with ThreadPoolExecutor(1) as executor:
        asyncio.run(scenario(Batcher(doubler, executor, max_batch=3, max_waiting=5), doubler.gate))
    return doubler.batches


def test_a_lone_item_starts_at_once_and_later_ones_share_batches():
    async def scenario(batcher, gate):
        futures = [batcher.submit(item) for item in range(6)]
        gate.set()
        assert await asyncio.gather(*futures) == [0, 2, 4, 6, 8, 10]

    assert run(scenario) == [[0], [1, 2, 3], [4, 5]]


def test_an_abandoned_item_is_never_computed():
    async def scenario(batcher, gate):
        running, waiting, kept = (batcher.submit(item) for item in range(3))
        running.cancel()
        waiting.cancel()
        gate.set()
        assert await kept == 4

    assert run(scenario) == [[0], [2]]


def test_a_full_queue_refuses_and_then_recovers():
    async def scenario(batcher, gate):
        futures = [batcher.submit(item) for item in range(6)]
        with pytest.raises(OverloadedError):
            batcher.submit(6)
        gate.set()
        await asyncio.gather(*futures)
        assert await batcher.submit(7) == 14

    assert run(scenario)[-1] == [7]


def test_a_failed_batch_does_not_stop_the_next():
    async def scenario(batcher, gate):
        bad, good = batcher.submit(None), batcher.submit(1)
        gate.set()
        with pytest.raises(TypeError):
            await bad
        assert await good == 2

    assert run(scenario) == [[None], [1]]
