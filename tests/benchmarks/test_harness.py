import json
import subprocess
import sys

import pytest

from tests.support.daemon import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")
def test_a_reactor_only_workload_gives_a_positive_count_and_leaves_nothing_behind(tmp_path):
    figures, cache = tmp_path / "figures.json", tmp_path / "cache"
    options = ["--only", "log", "--quick", "--no-peers", "--json", figures, "--cache", cache]
    ended = subprocess.run(
        [sys.executable, "-m", "benchmarks", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    (row,) = json.loads(figures.read_text())["results"]
    assert row["ours"][0] > 0
    assert f"| {row['work']} |" in ended.stdout
    assert list(cache.iterdir()) == []
