import pytest

from benchmarks.everyday.driver import drive
from benchmarks.everyday.steps import STEPS


@pytest.mark.slow
async def test_everyday_trouble_loses_nothing_and_repeats_nothing(tmp_path):
    exercised = await drive(tmp_path, steps=200, seed=582)
    assert exercised["matches done"] and exercised["runs retried by the owner"]
    assert not STEPS.keys() - exercised.keys(), "choose a seed that takes every kind of step"
