"""What a sandboxed command can read and write. Each test runs under every sandbox."""

import os
import time
from pathlib import Path

import pytest

from reactor_core.errors import Repairable


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


async def test_the_workspace_home_and_temporary_folder_are_writable_and_last(jail, workspace):
    await jail.output('echo 1 > a; echo 2 > ~/b; echo 3 > "$TMPDIR/c"; echo 4 > /dev/null')
    assert await jail.output('cat a ~/b "$TMPDIR/c"') == "1\n2\n3"
    assert (workspace / "a").read_text() == "1\n"
    assert (jail.sandbox.home / "b").read_text() == "2\n"


async def test_temporary_files_go_after_a_day(jail, workspace):
    (workspace / "kept").touch()
    await jail.output('cd "$TMPDIR"; mkdir -p old/deep; touch new; ln -s "$OLDPWD" link')
    for name in ("old", "link"):
        os.utime(jail.sandbox.temporary / name, (0, time.time() - 90_000), follow_symlinks=False)
    assert await jail.output('ls "$TMPDIR"; ls') == "new\nkept"


async def test_nothing_outside_can_be_written(jail, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("as it was")
    jail.allow(read=(outside,))
    for command in (
        "echo x > ../new",
        "echo x > ../outside/file",
        "ln -s ../outside link && echo x > link/new",
        "ln ../outside/file hard && echo x > hard",
        "rm ../outside/file",
        "truncate -s 0 ../outside/file",
    ):
        assert await jail.refuses(command), command
    assert [path.read_text() for path in outside.iterdir()] == ["as it was"]
    assert not (tmp_path / "new").exists()


async def test_reactors_home_is_hidden_around_a_default_workspace(jail, home):
    for name in ("rule", "other"):
        (home / "workspaces" / name).mkdir(parents=True)
    (home / "workspaces" / "other" / "notes").touch()
    jail.allow(workspace=home / "workspaces" / "rule", read=(home.parent,))
    assert await jail.output("echo mine > file; cat file") == "mine"
    for command in (
        "cat ../../token",
        "cat ../other/notes",
        "ln -s ../../token t; cat t",
        ": > ../../config.yaml",
    ):
        assert await jail.refuses(command), command


async def test_of_reactors_home_only_a_private_folder_can_be_granted(jail, home, workspace):
    session = home / "sessions" / "one"
    session.mkdir(parents=True)
    for grant in ({"read": (home / "token",)}, {"write": (session.parent,)}, {"workspace": home}):
        jail.allow(**{"read": (), "write": ()} | grant)
        assert "part of Reactor's home" in await jail.problem()
        with pytest.raises(Repairable, match="part of Reactor's home"):
            await jail.run("true")
    jail.allow(workspace=workspace, write=(session,))
    await jail.output(f": > {session}/state")
    assert await jail.refuses(f"cat {home}/token")


async def test_toolchains_in_the_users_home_run_and_the_rest_is_out_of_sight(jail, user_home, monkeypatch):
    script(user_home / ".cargo/bin/cargo", 'exec "$RUSTUP_HOME/toolchains/cargo"')
    script(user_home / ".rustup/toolchains/cargo", "echo cargo")
    script(user_home / "sdk/tool/lib/main", "echo tool")
    (user_home / "sdk/tool/bin").mkdir()
    (user_home / "sdk/tool/bin/tool").symlink_to("../lib/main")
    (user_home / "current").symlink_to("sdk/tool")
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{user_home}/.cargo/bin:{user_home}/current/bin:{user_home}:{os.defpath}")
    assert await jail.output("cargo; tool") == "cargo\ntool"
    for name in (".ssh/id_ed25519", ".cargo/credentials.toml", "Documents/diary"):
        assert await jail.refuses(f"cat {user_home / name}"), name
    assert await jail.refuses(f": > {user_home}/.cargo/bin/cargo")


async def test_credentials_stay_hidden_in_a_wide_grant_until_they_are_named(jail, user_home):
    jail.allow(read=(user_home, user_home / ".config/gh"))
    assert (
        await jail.output(f"cat {user_home}/Documents/diary {user_home}/.config/gh/hosts.yml")
        == "private" * 2
    )
    assert await jail.refuses(f"cat {user_home}/.ssh/id_ed25519")
    assert await jail.refuses(f"cat {user_home}/.cargo/credentials.toml")


async def test_a_grant_to_read_everything_leaves_out_the_systems_sockets(jail, home):
    jail.allow(read=(Path("/"),))
    await jail.output("ls /var; : > file")
    assert await jail.refuses("ls -A /run | grep .")
    assert await jail.refuses(f"cat {home}/token")


async def test_a_write_grant_covers_a_folder_or_one_file(jail, tmp_path):
    folder, file = tmp_path / "out", tmp_path / "log"
    jail.allow(write=(folder, file))
    assert "out does not exist" in await jail.problem()
    folder.mkdir()
    file.touch()
    await jail.output("echo 1 > ../out/new; echo 2 >> ../log")
    assert ((folder / "new").read_text(), file.read_text()) == ("1\n", "2\n")


async def test_a_grant_or_path_folder_swapped_for_a_symlink_opens_nothing(
    jail, workspace, user_home, monkeypatch
):
    monkeypatch.setenv("PATH", f"{os.defpath}:{workspace}/tools")
    jail.allow(write=(workspace / "out",))
    await jail.output(f"ln -s {user_home}/Documents tools")
    assert await jail.refuses("cat tools/diary")
    await jail.output(f"ln -s {user_home}/Documents out")
    with pytest.raises(Repairable, match="out is a symlink"):
        await jail.run("cat out/diary")


async def test_a_workspace_may_be_reached_through_a_symlink(jail, workspace, tmp_path):
    (tmp_path / "alias").symlink_to(workspace)
    jail.allow(workspace=tmp_path / "alias")
    await jail.output(f": > {tmp_path}/alias/file")
    assert (workspace / "file").exists()


async def test_allows_agrees_with_what_commands_can_do(jail, workspace, home, user_home, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/file").touch()
    (workspace / "file").touch()
    (workspace / "escape").symlink_to(home)
    (workspace / "dangling").symlink_to("../nowhere")
    jail.allow(read=(user_home,), write=(tmp_path / "out",))
    expected = {
        "file": (True, True),
        "../out/file": (True, True),
        "../user/Documents/diary": (True, False),
        "../user/.ssh/id_ed25519": (False, False),
        "escape/token": (False, False),
        "escape/../out/file": (True, True),
        "dangling": (False, False),
    }
    for name, (read, write) in expected.items():
        assert (jail.sandbox.allows(Path(name), False), jail.sandbox.allows(Path(name), True)) == (
            read,
            write,
        )
        assert (await jail.refuses(f"cat {name}"), await jail.refuses(f": >> {name}")) == (
            not read,
            not write,
        )
