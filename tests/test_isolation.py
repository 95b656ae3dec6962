"""The place in which the outside agents run."""

import os
import shutil

import psutil


def test_an_isolated_test_has_only_loopback_a_fresh_home_and_the_agents(isolated):
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    assert psutil.net_connections() == []
    assert os.getppid() == 1
    assert list(isolated.iterdir()) == []
    assert all(map(shutil.which, ("claude", "claude-agent-acp", "codex", "codex-acp", "gemini", "opencode")))
