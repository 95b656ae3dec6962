"""What a sandbox allows, whichever facility enforces it."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.sandbox import host
from reactor_core.sandbox.layout import Access, Layout, Route, follow


@dataclass(frozen=True, slots=True)
class Sandbox:
    workspace: Path
    home: Path  # the private, lasting HOME
    network: bool = False
    read: Collection[Path] = ()
    write: Collection[Path] = ()
    hidden: Collection[Path] = ()
    read_only: Collection[Path] = ()  # served rule files and folders
    # For agents with a sandbox of their own: the user's HOME, the network, and every file but
    # `hidden` and `read_only`.
    loose: bool = False

    @property
    def temporary(self) -> Path:
        """TMPDIR. It lies outside HOME, where a command could swap it for a symlink."""
        return self.home.parent / ".tmp" / self.home.name

    def allows(self, path: Path, write: bool) -> bool:
        """Whether a command could read or write what the path leads to. Relative to the workspace."""
        try:
            access = self.layout().access(follow(self.workspace / path).real)
        except (Repairable, ValueError):
            return False
        return access >= (Access.WRITE if write else Access.READ)

    def layout(self) -> Layout:
        """The policy against the file system as it is now. Raises Repairable if it cannot hold."""
        own = [follow(path) for path in (self.workspace, self.home, self.temporary)]
        writable = own + [follow(path) for path in self.write]
        readable = [follow(path) for path in self.read]
        hidden = [follow(path) for path in self.hidden]
        rules = list(_rule_routes(self.read_only))
        reach = Layout({route.real: Access.WRITE for route in writable})

        layout = Layout({Path("/"): Access.WRITE} if self.loose else {})
        tools = [] if self.loose else [follow(path) for path in host.toolchains()]
        tools = [route for route in tools if not _movable_link(route, reach)]
        for route in tools + readable:
            layout.entries[route.real] = max(Access.READ, reach.access(route.real), layout.around(route.real))
        layout.entries.update(reach.entries)
        if not self.loose:
            _refuse_movable_links(writable + readable, hidden + rules, reach)
            named = {route.real for route in writable + readable}
            secret = {follow(path).real for path in host.credentials()} - named
            layout.entries.update(dict.fromkeys(secret, Access.NONE))
        for route in hidden:
            _hide(layout, route.real, keep={route.real for route in writable + readable})
        for route in rules:
            self._protect(layout, route.real)
        for route in tools + readable + writable:
            layout.links.update({link: link.readlink() for link in route.links})
        return layout

    def _protect(self, layout: Layout, rules: Path) -> None:
        if layout.access(rules) is not Access.WRITE:
            return
        if rules == follow(self.workspace).real:
            raise Repairable(
                f"the workspace {rules} is a served folder, where any new file could become a rule; "
                "use another folder as `workspace`, or serve the rule files by name"
            )
        if not rules.exists() and not self.loose:
            raise Repairable(
                f"{rules} is served but missing, so the agent could create it; restore it, or stop serving it"
            )
        layout.entries[rules] = Access.READ


def _rule_routes(served: Collection[Path]) -> Iterator[Route]:
    """The served paths, and the files that symlinks in served folders lead to."""
    for path in served:
        yield follow(path)
        if path.is_dir():
            with os.scandir(path) as entries:
                links = [Path(entry) for entry in entries if entry.is_symlink() and not entry.is_dir()]
            yield from map(follow, links)


def _hide(layout: Layout, folder: Path, keep: set[Path]) -> None:
    for path in [path for path in layout.entries if path.is_relative_to(folder) and path not in keep]:
        del layout.entries[path]
    layout.entries[folder] = Access.NONE


def _movable_link(route: Route, reach: Layout) -> Path | None:
    return next((link for link in route.links if reach.around(link) is Access.WRITE), None)


def _refuse_movable_links(granted: list[Route], guarded: list[Route], reach: Layout) -> None:
    """One command could point such a link elsewhere, and the next be given what it points at."""
    for route in granted + guarded:
        if link := _movable_link(route, reach):
            raise Repairable(
                f"{link} is a symlink that the agent could point elsewhere; "
                f"check where it leads, and name that path ({route.real}) instead"
            )
