"""What a sandbox allows, whichever facility enforces it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.sandbox import host
from reactor_core.sandbox.layout import Access, Layout, Route, follow


@dataclass(frozen=True)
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
    pinned: bool = False  # the workspace was a real path when it was allowed, and must still be one

    @property
    def temporary(self) -> Path:
        """TMPDIR. It lies outside HOME, where a command could swap it for a symlink."""
        return self.home.parent / ".tmp" / self.home.name

    def allows(self, path: Path, write: bool) -> bool:
        """Whether a command could read or write what the path (from the workspace) leads to now.

        A running command can change where a path leads: open the resolved path, following no symlink.
        """
        try:
            access = self._first_layout.access(follow(self.workspace / path).real)
        except (Repairable, ValueError):
            return False
        return access >= (Access.WRITE if write else Access.READ)

    @cached_property
    def _first_layout(self) -> Layout:
        return self.layout()

    def layout(self) -> Layout:
        """The policy against the file system as it is now. Raises Repairable if it cannot hold."""
        own = [follow(path) for path in (self.workspace, self.home, self.temporary)]
        if self.pinned and own[0].links:
            raise Repairable(f"{own[0].links[0]} has become a symlink; restore it, or define the rule again")
        write, read, hidden = ([*map(follow, paths)] for paths in (self.write, self.read, self.hidden))
        rules = [*map(follow, self.read_only)]
        reach = Layout({route.real: Access.WRITE for route in own + write})
        _refuse_grants_in(hidden, [own[0], *write, *read])
        # A served folder that is itself granted takes no new rule files; those that it has are listed too.
        rules = [route for route in rules if not (route.real in reach.entries and route.real.is_dir())]
        if self.loose:
            layout = Layout({Path("/"): Access.WRITE} | reach.entries)
        else:
            _refuse_movable_links(own + write + read + hidden + rules, reach)
            _refuse_missing(write, rules, reach)
            layout = _allow_list(own + write, read, reach)
        for route in hidden:
            layout.hide(route.real, keep={grant.real for grant in own + write + read})
        for route in rules if self.loose else [*rules, *map(follow, host.own_code())]:
            if layout.access(route.real) is Access.WRITE:
                layout.entries[route.real] = Access.READ
        return layout


def _allow_list(write: list[Route], read: list[Route], reach: Layout) -> Layout:
    tools = [route for route in map(follow, host.toolchains()) if not _movable_link(route, reach)]
    granted = tools + read + write
    layout = Layout(
        entries={route.real: max(Access.READ, reach.access(route.real)) for route in granted},
        links={link: link.readlink() for route in granted for link in route.links},
    )
    named = {route.real for route in read + write}
    credentials = {follow(path).real for path in host.credentials()}
    layout.entries.update(dict.fromkeys(credentials - named, Access.NONE))
    return layout


def _refuse_grants_in(hidden: list[Route], grants: list[Route]) -> None:
    """Of Reactor's home, only the folders of single rules and sessions (purpose/name) may be opened."""
    for home, path in product((route.real for route in hidden), (route.real for route in grants)):
        if path.is_relative_to(home) and (home not in path.parent.parents or path.is_file()):
            raise Repairable(
                f"{path} is part of Reactor's home; keep the agent's workspace and grants out of it"
            )


def _movable_link(route: Route, reach: Layout) -> Path | None:
    return next((link for link in route.links if reach.around(link) is Access.WRITE), None)


def _refuse_movable_links(routes: list[Route], reach: Layout) -> None:
    """One command could point such a link elsewhere, and the next be given what it points at."""
    for route in routes:
        if link := _movable_link(route, reach):
            raise Repairable(
                f"{link} is a symlink that the agent could point elsewhere; "
                f"check where it leads, and name that path ({route.real}) instead"
            )


def _refuse_missing(write: list[Route], rules: list[Route], reach: Layout) -> None:
    for path in (route.real for route in write):
        if reach.around(path) is not Access.WRITE and not path.exists():
            raise Repairable(f"{path} does not exist; create it, or take it out of `agent.write`")
    for path in (route.real for route in rules):
        if reach.around(path) is Access.WRITE and not path.exists():
            raise Repairable(
                f"{path} is served but missing, so the agent could create it; restore it, or stop serving it"
            )
