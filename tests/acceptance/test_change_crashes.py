"""A sample of the kills that `python -m benchmarks.change_crashes` makes at every step."""

import shutil
from random import Random

import pytest

from tests.support.change_crashes import crash_trials

# One kill comes at a random one of the steps whose name holds each of these.
SAMPLE = {
    "applied": ["/copies/", "os.link", "update-index"],
    "taken-back": ["http check"],
    "published": ["'push'", "forge"],
}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
@pytest.mark.slow
def test_a_daemon_that_is_killed_delivers_its_change_wholly_and_once(tmp_path):
    random = Random(1)
    with crash_trials(tmp_path) as trials:
        for scenario, names in SAMPLE.items():
            trials.run(scenario)
            steps = trials.run(scenario)
            for name in names:
                number = random.choice([number for number, step in enumerate(steps) if name in step])
                assert len(trials.run(scenario, kill_at=number)) > number
