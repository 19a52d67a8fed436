from types import SimpleNamespace

import torch

from linkwell_core.system.progress import Progress
from linkwell_training.fit import cores


def test_threads_follow_the_cores_that_other_programs_leave(monkeypatch):
    state, threads = SimpleNamespace(now=0.0, used=0.0), [4]
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=lambda: state.now))
    monkeypatch.setattr(cores, "_used_by_others", lambda _: state.used)
    monkeypatch.setattr(cores.psutil.Process, "cpu_affinity", lambda _: range(4), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    seen = []
    with cores.sharing_cores(lambda _: seen.append(threads[-1])) as report:
        for taken in (0.1, 0.7, 2.0, 4.0, 0.0, 1.0):
            state.now, state.used = state.now + 1, state.used + taken
            report(Progress("training", 0))
    assert (seen, threads[-1]) == ([4, 3, 2, 1, 4, 3], 4)
