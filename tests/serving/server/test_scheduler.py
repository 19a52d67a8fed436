"""The scheduler's choices that depend on its clock, or on a reload."""

import math
import queue
import threading
from types import SimpleNamespace

import pytest

from linkwell_serving.server import scheduler as scheduling
from linkwell_serving.server.scheduler import ExpiredError, Part, Scheduler, Single, Task


class Bench:
    """A scheduler with batches of 2, on a clock that each batch moves by a second."""

    def __init__(self):
        self.now, self.batches, self.ended = 0.0, [], queue.Queue()
        self.entered, self.gate = threading.Event(), threading.Event()
        self.scheduler = Scheduler(2, 100, lambda size: None)

    def compute(self, items):
        self.entered.set()
        self.gate.wait(60)
        self.now += 1
        self.batches.append(list(items))
        return items

    def run(self, works):
        """Each (compute, item, deadline) queues behind a first batch. Gives the outcomes."""
        for compute, item, deadline in [(self.compute, "first", math.inf), *works]:
            self.scheduler.begin(Task(self.steps(compute, item), deadline, self.ended.put))
            self.entered.wait(60)
        self.gate.set()
        return [self.ended.get(timeout=60) for _ in range(len(works) + 1)][1:]

    def steps(self, compute, item):
        return (yield Single(compute, item))


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: bench.now))
    yield bench
    bench.scheduler.close()


def test_another_thread_takes_a_full_batch_while_the_first_is_busy_but_never_a_few():
    began, gate, ended = queue.Queue(), threading.Event(), queue.Queue()

    def compute(items):
        began.put(list(items))
        gate.wait(60)
        return items

    def steps(item):
        return (yield Single(compute, item))

    scheduler = Scheduler(64, 100, lambda size: None, batch_threads=2)
    scheduler.begin(Task(steps("first"), math.inf, ended.put))
    assert began.get(timeout=60) == ["first"]
    for item in range(8):
        scheduler.begin(Task(steps(item), math.inf, ended.put))
    assert began.get(timeout=60) == [*range(8)]
    scheduler.begin(Task(steps("last"), math.inf, ended.put))
    gate.set()
    assert {ended.get(timeout=60) for _ in range(10)} == {"first", *range(8), "last"}
    scheduler.close()


def test_a_query_that_is_alone_runs_on_its_callers_thread_unless_a_batch_is_running(bench):
    def begin(compute, is_alone):
        task = Task(bench.steps(compute, "query"), math.inf, bench.ended.put)
        bench.scheduler.begin(task, is_alone=is_alone)

    def own_thread(_):
        return [threading.current_thread()]

    begin(own_thread, is_alone=True)
    assert bench.ended.get_nowait() is threading.current_thread()
    begin(bench.compute, is_alone=False)
    bench.entered.wait(60)
    begin(own_thread, is_alone=True)
    bench.gate.set()
    assert bench.ended.get(timeout=60) == "query"
    assert bench.ended.get(timeout=60) in bench.scheduler.threads


def test_in_a_long_queue_a_query_that_would_end_late_gives_way(bench):
    deadlines = {"late": 1.5, "a": 9, "b": 9}
    outcomes = bench.run([(bench.compute, *pair) for pair in deadlines.items()])
    assert isinstance(outcomes[0], ExpiredError)
    assert bench.batches == [["first"], ["a", "b"]]


def test_in_a_short_queue_it_gets_its_chance(bench):
    assert bench.run([(bench.compute, "late", 1.5), (bench.compute, "a", 9)]) == ["late", "a"]


def test_a_part_past_its_deadline_is_not_computed(bench):
    def steps():
        for name in ("in time", "too late"):
            yield Part(lambda name=name: bench.compute([name]), 2)

    bench.gate.set()
    bench.scheduler.begin(Task(steps(), 0.5, bench.ended.put))
    assert isinstance(bench.ended.get(timeout=60), ExpiredError)
    assert bench.batches == [["in time"]]


def test_queries_for_two_models_never_share_a_batch(bench):
    def newer(items):
        return [item.upper() for item in items]

    works = [(bench.compute, "a", 9), (newer, "b", 9), (newer, "c", 9), (bench.compute, "d", 9)]
    assert bench.run(works) == ["a", "B", "C", "d"]
