import os
import sys

import pytest

from reactor_core.errors import Repairable
from reactor_core.sandbox import Sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice of sandboxes")


@pytest.fixture
def sandbox(workspace, home):
    return Sandbox(workspace, home / "homes" / "rule")


@pytest.fixture
def forbidden_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "tools").mkdir()
    program = tmp_path / "tools" / "bwrap"
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.defpath}")


async def test_landlock_steps_in_where_bubblewrap_is_forbidden(processes, forbidden_bubblewrap, monkeypatch):
    if not pytest.importorskip("nono_py").is_supported():
        pytest.skip("this kernel has no Landlock")
    monkeypatch.delenv("REACTOR_SANDBOX", raising=False)
    assert await processes.sandbox_kind() == "landlock"


async def test_with_no_sandbox_nothing_runs_and_the_reason_is_given(
    processes, sandbox, workspace, forbidden_bubblewrap, monkeypatch
):
    monkeypatch.setenv("REACTOR_SANDBOX", " Bubblewrap ")
    assert await processes.sandbox_kind() is None
    assert "uid map: Permission denied" in await processes.sandbox_problem(sandbox)
    with pytest.raises(Repairable, match=r"agent\.sandbox: off"):
        await processes.run(["touch", "ran"], cwd=workspace, timeout=60, sandbox=sandbox)
    assert not (workspace / "ran").exists()


async def test_a_misspelt_sandbox_is_named(processes, sandbox, monkeypatch):
    monkeypatch.setenv("REACTOR_SANDBOX", "landlok")
    assert 'did you mean "landlock"' in await processes.sandbox_problem(sandbox)
