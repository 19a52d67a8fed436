from types import SimpleNamespace

import pytest

from linkwell_core.rules.rules import Rules
from linkwell_core.system import clock
from linkwell_training.phases import trainer
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import RerankingResult


@pytest.fixture
def embeddings_only(monkeypatch):
    """Runs get no rules, networks or report, which are most of the work of a small one."""
    nothing = Reranking(Rules.joined([]), {}), RerankingResult(0)
    monkeypatch.setattr(trainer, "build_reranking", lambda *_: nothing)
    monkeypatch.setattr(trainer, "write_report", lambda *_: None)


@pytest.fixture
def time(monkeypatch):
    """Every clock reads `time.now`, which only the test moves."""
    time = SimpleNamespace(now=0.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: time.now))
    return time
