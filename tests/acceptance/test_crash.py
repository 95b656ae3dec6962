import shutil

import pytest

from benchmarks.crash import crash


@pytest.mark.skipif(not shutil.which("flock"), reason="flock is not installed")
async def test_kills_at_random_moments_under_load_lose_and_repeat_nothing(tmp_path):
    exercised = await crash(tmp_path, kills=8, seed=3)
    assert all(exercised.values()), exercised
