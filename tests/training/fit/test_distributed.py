"""Whatever befalls one process of a training, the other does not wait for it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

OWN = "SetupError: training ran out of memory"
LOST = "UnavailableError: lost another process"
OVER = "UnavailableError: an earlier training lost a process"
UNEQUAL = "SetupError: process 1 has no GPU"
# How two trainings in a row end, in the first process and in the second.
OUTCOMES = {
    "first fails in a step": [[OWN, OVER], [LOST, OVER]],
    "second fails in a step": [[LOST, OVER], [OWN, OVER]],
    "second fails between steps": [[LOST, OVER], [OWN, OVER]],
    "second stalls in a step": [[LOST, OVER], ["", OVER]],
    "second has no GPU": [[UNEQUAL, UNEQUAL], [UNEQUAL, UNEQUAL]],
    "first fails after a long read": [
        ["MemoryError", "complete"],
        ["UnavailableError: the first process of this training stopped", "complete"],
    ],
}


@pytest.fixture(scope="module")
def seen(cities, tmp_path_factory):
    script, out = Path(__file__).with_name("failing_team.py"), tmp_path_factory.mktemp("teams")
    return json.loads(subprocess.check_output([sys.executable, script, cities, out, *OUTCOMES]))


@pytest.mark.parametrize("fault", OUTCOMES)
def test_both_processes_end_with_the_reason(seen, fault):
    for outcomes, starts in zip(seen[fault], OUTCOMES[fault], strict=True):
        assert [o[: len(start)] for o, start in zip(outcomes, starts, strict=True)] == starts
