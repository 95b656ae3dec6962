"""Landlock (Linux) and Seatbelt (macOS), through nono-py. Neither needs namespaces or privileges."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.sandbox.layout import Layout, PathAccess
from reactor_core.sandbox.policy import Sandbox, SandboxBackend
from reactor_core.sandbox.seccomp import socket_filter

_DEVICES = [f"write=/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]


class Landlock(SandboxBackend):
    """The backend for Linux machines where bubblewrap is missing or forbidden."""

    name = "landlock"

    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        _refuse_host_list(sandbox, "Landlock", "install bubblewrap, or ")
        for folder in (path.resolve() for path in (sandbox.workspace, *sandbox.write)):
            if layout.access(folder) is PathAccess.WRITE and (
                protected := _more_restricted(layout, folder, PathAccess.WRITE)
            ):
                raise Repairable(
                    f"Landlock cannot let an agent write in {folder} yet guard {protected[0]} inside it; "
                    "move one of the two, or install bubblewrap, which can"
                )
        grants = [grant for path, _ in layout.boundaries() for grant in _grants(layout, path)]
        sockets = [] if sandbox.loose else [f"seccomp={socket_filter(bool(sandbox.network)).hex()}"]
        # Of /proc, Landlock itself withholds other processes' memory and environment.
        return _confine([*grants, *_DEVICES, "read=/proc", *sockets])

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return True


class Seatbelt(SandboxBackend):
    """The backend for macOS."""

    name = "seatbelt"

    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        _refuse_host_list(sandbox, "Seatbelt", "")
        boundaries = layout.boundaries()
        grants = [f"{access.name.lower()}={path}" for path, access in boundaries if access]
        rules = ["(allow file-read-metadata)", *(rule for entry in boundaries for rule in _rules(*entry))]
        rules += [
            f"(deny file-write-unlink (literal {_quoted(path)}))" for path in layout.unmovable_folders()
        ]
        offline = [] if sandbox.network or sandbox.loose else ["offline="]
        return _confine([*grants, *_DEVICES, "write=/dev/fd", *(f"rule={rule}" for rule in rules), *offline])

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return False


def _refuse_host_list(sandbox: Sandbox, name: str, fix: str) -> None:
    """Landlock tells ports apart, but not hosts. Under Seatbelt, name look-ups can always carry data out."""
    if isinstance(sandbox.network, tuple):
        raise Repairable(
            f"{name} cannot hold a command to a list of hosts; {fix}set `network` to true or false"
        )


def _confine(options: Iterable[str]) -> list[str]:
    nono = find_spec("nono_py")
    if nono is None or nono.origin is None:
        raise Repairable("nono-py is not installed")
    program = [sys.executable, "-I", "-S", "-B", str(Path(__file__).with_name("confine.py"))]
    return [*program, f"nono={Path(nono.origin).parent}", *options, "--"]


def _more_restricted(layout: Layout, folder: Path, access: PathAccess) -> list[Path]:
    """The entries inside a folder that have less than this access."""
    return [path for path in layout.inside(folder) if layout.entries[path] < access]


def _grants(layout: Layout, path: Path) -> Iterator[str]:
    """Landlock can only grant. To leave a path out, each of its siblings is granted."""
    access = layout.access(path)
    protected = _more_restricted(layout, path, access)
    if least := min((layout.entries[entry] for entry in protected), default=access):
        yield f"{least.name.lower()}={path}"
    if not protected:
        return
    on_the_way = {entry.parts[len(path.parts)] for entry in protected}
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if entry.name in on_the_way:
                yield from _grants(layout, Path(entry))
            elif not entry.is_symlink():
                yield f"{access.name.lower()}={entry.path}"


def _rules(path: Path, access: PathAccess) -> Iterator[str]:
    """In Seatbelt the last rule that matches decides, so outer folders come first."""
    if path.name:
        place = f"(subpath {_quoted(path)})"
        yield f"({'allow' if access >= PathAccess.READ else 'deny'} file-read* {place})"
        yield f"({'allow' if access >= PathAccess.WRITE else 'deny'} file-write* {place})"
        yield f"(allow file-read-metadata (require-all {place} (vnode-type DIRECTORY)))"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
