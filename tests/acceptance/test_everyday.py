from benchmarks.everyday.driver import drive


async def test_everyday_trouble_loses_nothing_and_repeats_nothing(tmp_path):
    without = ("jump_clock", "rotate_log", "move_watched_folder")
    exercised = await drive(tmp_path, steps=150, seed=1, without=without)
    assert exercised["matches done"] and exercised["runs retried by the owner"]
