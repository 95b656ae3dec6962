"""An agent never changes what the daemon will run."""

import sys

import pytest

from reactor_core.errors import Repairable

RULE = "name: mine\n"


def rule_at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(RULE)
    return path


async def holds(jail, *commands):
    """Bubblewrap refuses each command. Landlock cannot guard part of a workspace, so it runs none."""
    if jail.kind == "landlock":
        assert "install bubblewrap" in await jail.problem()
        with pytest.raises(Repairable, match="move one of the two"):
            await jail.run("true")
        return
    assert await jail.problem() is None
    await jail.output("echo work > report.md && mkdir src && mv report.md src/")
    for command in commands:
        assert await jail.refuses(command), command


async def test_a_rule_file_in_the_workspace_cannot_be_edited_or_swapped(jail, workspace):
    rule = rule_at(workspace / "rule.yaml")
    jail.allow(read_only=(rule,))
    await holds(
        jail,
        "echo x >> rule.yaml",
        "rm rule.yaml",
        "mv rule.yaml away",
        "echo x > new; mv new rule.yaml",
        "ln -sf new rule.yaml",
        "ln rule.yaml hard",
        "chmod 0 rule.yaml",
        "umount rule.yaml",
        "unshare -Urm umount rule.yaml",
    )
    assert rule.read_text() == RULE


async def test_a_served_folder_in_the_workspace_takes_no_file_and_cannot_be_moved(jail, workspace):
    rule = rule_at(workspace / "ops/live/rules/rule.yaml")
    jail.allow(read_only=(rule.parent,))
    await holds(
        jail, ": > ops/live/rules/new.yaml", "mv ops/live/rules ops/x", "mv ops/live ops/x", "mv ops x"
    )
    assert list(rule.parent.iterdir()) == [rule]


async def test_reactors_own_installation_in_the_workspace_is_guarded(jail, workspace, monkeypatch):
    (workspace / ".venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(workspace / ".venv"))
    await holds(jail, ": > .venv/planted.pth", "mv .venv away")


async def test_a_rule_file_beside_the_workspace_is_no_obstacle(jail, tmp_path):
    jail.allow(read_only=(rule_at(tmp_path / "rule.yaml"),))
    assert await jail.problem() is None
    assert await jail.refuses("echo x >> ../rule.yaml")


async def test_a_workspace_may_be_or_lie_in_a_served_folder(jail, workspace):
    jail.allow(read_only=(workspace,))
    await jail.output(": > file && mkdir project")
    jail.allow(workspace=workspace / "project")
    await jail.output(": > file")
    assert await jail.refuses(": > ../new.yaml")


async def test_a_served_path_that_the_agent_could_create_or_repoint_is_refused(jail, workspace, tmp_path):
    jail.allow(read_only=(workspace / "rule.yaml",))
    assert "served but missing" in await jail.problem()
    (workspace / "rule.yaml").symlink_to(rule_at(tmp_path / "real.yaml"))
    assert f"name that path ({tmp_path}/real.yaml)" in await jail.problem()
