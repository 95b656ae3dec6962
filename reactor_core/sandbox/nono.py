"""Landlock (Linux) and Seatbelt (macOS), through nono-py. Neither needs namespaces or privileges."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.sandbox.backend import Backend
from reactor_core.sandbox.layout import Access, Layout
from reactor_core.sandbox.policy import Sandbox
from reactor_core.sandbox.seccomp import socket_filter

_DEVICES = [f"write=/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]


class Landlock(Backend):
    name = "landlock"

    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        for folder in (path.resolve() for path in (sandbox.workspace, *sandbox.write)):
            if layout.access(folder) is Access.WRITE and (guarded := _below(layout, folder, Access.WRITE)):
                raise Repairable(
                    f"Landlock cannot let an agent write in {folder} yet guard {guarded[0]} inside it; "
                    "move one of the two, or install bubblewrap, which can"
                )
        grants = [grant for path, _ in layout.changes() for grant in _grants(layout, path)]
        sockets = [] if sandbox.loose else [f"seccomp={socket_filter(sandbox.network).hex()}"]
        # Of /proc, Landlock itself withholds other processes' memory and environment.
        return _confine([*grants, *_DEVICES, "read=/proc", *sockets])

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return True


class Seatbelt(Backend):
    name = "seatbelt"

    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        changes = layout.changes()
        grants = [f"{access.name.lower()}={path}" for path, access in changes if access]
        rules = ["(allow file-read-metadata)", *(rule for change in changes for rule in _rules(*change))]
        rules += [f"(deny file-write-unlink (literal {_quoted(path)}))" for path in layout.pinned()]
        offline = [] if sandbox.network or sandbox.loose else ["offline="]
        return _confine([*grants, *_DEVICES, "write=/dev/fd", *(f"rule={rule}" for rule in rules), *offline])

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return False


def _confine(options: Iterable[str]) -> list[str]:
    nono = find_spec("nono_py")
    if nono is None or nono.origin is None:
        raise Repairable("nono-py is not installed")
    program = [sys.executable, "-I", "-S", "-B", str(Path(__file__).with_name("confine.py"))]
    return [*program, f"nono={Path(nono.origin).parent}", *options, "--"]


def _below(layout: Layout, folder: Path, access: Access) -> list[Path]:
    """The entries inside a folder that have less than this access."""
    return [path for path in layout.inside(folder) if layout.entries[path] < access]


def _grants(layout: Layout, path: Path) -> Iterator[str]:
    """Landlock only adds. To leave something out, grant each of its neighbours."""
    access = layout.access(path)
    guarded = _below(layout, path, access)
    if least := min((layout.entries[entry] for entry in guarded), default=access):
        yield f"{least.name.lower()}={path}"
    if not guarded:
        return
    on_the_way = {entry.parts[len(path.parts)] for entry in guarded}
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if entry.name in on_the_way:
                yield from _grants(layout, Path(entry))
            elif not entry.is_symlink():
                yield f"{access.name.lower()}={entry.path}"


def _rules(path: Path, access: Access) -> Iterator[str]:
    """In Seatbelt the last rule that matches decides, so outer folders come first."""
    if path.name:
        place = f"(subpath {_quoted(path)})"
        yield f"({'allow' if access >= Access.READ else 'deny'} file-read* {place})"
        yield f"({'allow' if access >= Access.WRITE else 'deny'} file-write* {place})"
        yield f"(allow file-read-metadata (require-all {place} (vnode-type DIRECTORY)))"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
