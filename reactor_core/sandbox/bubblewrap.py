"""A sandbox made of Linux namespaces: what is not mounted into it does not exist there."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.sandbox.layout import Layout, PathAccess
from reactor_core.sandbox.policy import Sandbox, SandboxBackend

_TMP = Path("/tmp")
_PRIVATE_DEV_AND_PROC = ("--dev", "/dev", "--proc", "/proc")
# As process 1, a shell reaps orphans, and its exit is reported only when all others are dead.
_INIT = ("--as-pid-1", "--", "/bin/sh", "-c", '(exec "$@"); exit', "sandbox")


class Bubblewrap(SandboxBackend):
    """Runs a command through the `bwrap` program. It is the first choice on Linux."""

    name = "bubblewrap"
    can_mount = True

    def __init__(self) -> None:
        self._program = shutil.which("bwrap")

    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        if self._program is None:
            raise Repairable("bwrap is not installed")
        start = [self._program, "--die-with-parent"]
        mounts = [*_mounts(sandbox, layout), "--chdir", str(cwd.resolve())]
        if not sandbox.loose:
            network = ["--share-net"] if sandbox.network is True else []
            isolate = ["--unshare-all", *network, "--cap-drop", "ALL", "--tmpfs", str(_TMP)]
            return [*start, *isolate, *mounts, *_PRIVATE_DEV_AND_PROC, "--remount-ro", "/", *_INIT]
        if os.geteuid() != 0:
            return [*start, "--unshare-user", *mounts, "--"]
        # Root's own bwrap needs capabilities. In a further user namespace they cannot undo the mounts.
        return [*start, *mounts, "--", *start, "--unshare-user", "--dev-bind", "/", "/", "--"]

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return not sandbox.loose  # a process namespace would keep a nested bwrap from mounting /proc


def _exists(sandbox: Sandbox, path: Path) -> bool:
    return os.access(path, os.F_OK) or os.access(sandbox.on_host(path), os.F_OK)


def _mounts(sandbox: Sandbox, layout: Layout) -> Iterator[str]:
    # A mount cannot be renamed, so each folder that must not move becomes one.
    wanted = dict.fromkeys(layout.unmovable_folders(), PathAccess.WRITE) | dict(layout.boundaries())
    if sandbox.mounts_copies:  # also where the folder around a copy is writable
        wanted |= dict.fromkeys(sandbox.copied, PathAccess.WRITE)
    mounts = {path: access for path, access in wanted.items() if _exists(sandbox, path)}
    for path in list(mounts):
        if _TMP in path.parents and layout.access(top := Path(*path.parts[:3])) is PathAccess.NONE:
            mounts[top] = PathAccess.NONE  # or a write beside the workspace would seem to succeed
    hidden_folders = []
    for path in sorted(mounts, key=lambda path: path.parts):
        name = str(path)
        if mounts[path] is PathAccess.WRITE:
            yield from ("--dev-bind" if name in ("/", "/dev") else "--bind", str(sandbox.on_host(path)), name)
        elif mounts[path] is PathAccess.READ:
            yield from ("--ro-bind", str(sandbox.on_host(path)), name)
        elif path.is_dir():
            yield from ("--tmpfs", name)
            hidden_folders.append(name)
        else:
            yield from ("--ro-bind", os.devnull, name)
    for link, target in layout.links.items():
        if layout.access(link) is PathAccess.NONE:
            yield from ("--symlink", str(target), str(link))
    for name in hidden_folders:
        yield from ("--remount-ro", name)
