"""What a sandbox allows, and the interface of the backends that enforce it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.network import Network
from reactor_core.network.policy import OnRefusal
from reactor_core.sandbox import host
from reactor_core.sandbox.layout import Layout, PathAccess, ResolvedPath, resolve_path


@dataclass(frozen=True)
class Sandbox:
    """What a sandboxed command may access. The system's programs and libraries are always readable."""

    workspace: Path
    home: Path  # the private HOME, which is kept between runs
    network: Network = False
    read: Collection[Path] = ()
    write: Collection[Path] = ()
    hidden: Collection[Path] = ()
    read_only: Collection[Path] = ()  # served rule files and folders
    # For agents with the owner's settings: they get the user's HOME and the network, and can read every
    # file but `hidden` and `withheld`. They can also write `state` and the system's temporary folders.
    loose: bool = False
    state: Collection[Path] = ()
    withheld: Collection[Path] = ()  # hidden; a loose sandbox shows one that `read` or `write` names
    pinned: bool = False  # the workspace was a real path when it was allowed, and must still be one
    copy_root: Path | None = None  # holds the private copy of the path `/a` as `copy_root/a`
    copied: Collection[Path] = ()  # the real paths that have a copy; the originals are out of reach
    on_refusal: OnRefusal | None = field(default=None, compare=False)  # hears of hosts that are not listed

    @property
    def mounts_copies(self) -> bool:
        """Whether each copy is shown at its original's path. If not, the workspace is inside `copy_root`."""
        return self.copy_root is not None and not self.workspace.is_relative_to(self.copy_root)

    def on_host(self, path: Path) -> Path:
        """Where the file really is that a command sees at this real path."""
        if self.copy_root is not None and self.mounts_copies:
            for place in (path, *path.parents):
                if place in self.copied:
                    return self.copy_root / path.relative_to("/")
                if place in self._real_hidden:  # Reactor's home is not copied with a folder around it.
                    break
        return path

    def resolve(self, path: Path) -> Path:
        """The real path that a command would reach by this one, from the workspace."""
        return resolve_path(self.workspace / path, self.on_host).real

    @cached_property
    def _real_hidden(self) -> set[Path]:
        return {path.resolve() for path in self.hidden}

    @property
    def temporary(self) -> Path:
        """TMPDIR. It lies outside HOME, where a command could swap it for a symlink."""
        return self.home.parent / ".tmp" / self.home.name

    def allows(self, path: Path, write: bool) -> bool:
        """Whether a command could read or write what the path (from the workspace) leads to now.

        A running command can change where a path leads: open the resolved path, following no symlink.
        """
        try:
            access = self._cached_layout.access(self.resolve(path))
        except (Repairable, ValueError):
            return False
        return access >= (PathAccess.WRITE if write else PathAccess.READ)

    @cached_property
    def _cached_layout(self) -> Layout:
        return self.layout()

    def layout(self) -> Layout:
        """Applies the policy to the file system as it is now. Raises Repairable if that is not safe."""
        own = [resolve_path(path) for path in (self.workspace, self.home, self.temporary)]
        if self.copy_root is not None:
            root = Path("/") if self.mounts_copies else self.copy_root
            own += [resolve_path(root / path.relative_to("/")) for path in self.copied]
        if self.pinned and own[0].links:
            raise Repairable(f"{own[0].links[0]} has become a symlink; restore it, or define the rule again")
        write, read, hidden = ([*map(resolve_path, paths)] for paths in (self.write, self.read, self.hidden))
        rules = self._not_copied(self.read_only)
        writable = Layout({resolved.real: PathAccess.WRITE for resolved in own + write})
        _refuse_grants_in(hidden, [own[0], *map(resolve_path, self.copied), *write, *read])
        # A served folder that is itself granted takes no new rule files; those that it has are listed too.
        rules = [
            resolved
            for resolved in rules
            if not (resolved.real in writable.entries and resolved.real.is_dir())
        ]
        if self.loose:
            layout = _deny_list([*map(self.resolve, self.withheld)], self.state, read, writable)
        else:
            _refuse_movable_links(own + write + read + hidden + rules, writable)
            _refuse_missing(write, rules, writable)
            layout = _allow_list(own + write, read, writable)
            layout.entries.update(dict.fromkeys(map(self.resolve, self.withheld), PathAccess.NONE))
        for resolved in hidden:
            layout.hide(resolved.real, keep={grant.real for grant in own + write + read})
        for resolved in (*rules, *self._not_copied(host.own_code())):
            if layout.access(resolved.real) is PathAccess.WRITE:
                layout.entries[resolved.real] = PathAccess.READ
        for original in () if self.mounts_copies else self.copied:
            layout.hide(original, keep={grant.real for grant in own})
        return layout

    def _not_copied(self, paths: Iterable[Path]) -> list[ResolvedPath]:
        """A copy needs no guard on its files, since a change to them is reviewed before it is applied."""
        resolved = map(resolve_path, paths)
        return [each for each in resolved if not any(map(each.real.is_relative_to, self.copied))]


def _deny_list(
    withheld: list[Path], state: Iterable[Path], read: list[ResolvedPath], writable: Layout
) -> Layout:
    entries = {resolve_path(path).real: PathAccess.WRITE for path in (*host.scratch_folders(), *state)}
    for top in (Path("/"), Path.home().resolve()):  # The home may lie in a temporary folder.
        entries[top] = max(PathAccess.READ, writable.access(top))
    entries |= dict.fromkeys(withheld, PathAccess.NONE)
    for path in (resolved.real for resolved in read):
        if any(map(path.is_relative_to, withheld)):
            entries[path] = PathAccess.READ
    return Layout(entries | writable.entries)


def _allow_list(write: list[ResolvedPath], read: list[ResolvedPath], writable: Layout) -> Layout:
    tools = [
        resolved for resolved in map(resolve_path, host.toolchains()) if not _movable_link(resolved, writable)
    ]
    granted = tools + read + write
    layout = Layout(
        entries={resolved.real: max(PathAccess.READ, writable.access(resolved.real)) for resolved in granted},
        links={link: link.readlink() for resolved in granted for link in resolved.links},
    )
    named = {resolved.real for resolved in read + write}
    credentials = {resolve_path(path).real for path in host.credentials()}
    layout.entries.update(dict.fromkeys(credentials - named, PathAccess.NONE))
    return layout


def _refuse_grants_in(hidden: list[ResolvedPath], grants: list[ResolvedPath]) -> None:
    """Of Reactor's home, only the folders of single rules and sessions (purpose/name) may be opened."""
    for home, path in product((resolved.real for resolved in hidden), (resolved.real for resolved in grants)):
        if path.is_relative_to(home) and (home not in path.parent.parents or path.is_file()):
            raise Repairable(
                f"{path} is part of Reactor's home; keep the agent's workspace and grants out of it"
            )


def _movable_link(resolved: ResolvedPath, writable: Layout) -> Path | None:
    return next(
        (link for link in resolved.links if writable.inherited_access(link) is PathAccess.WRITE), None
    )


def _refuse_movable_links(paths: list[ResolvedPath], writable: Layout) -> None:
    """One command could point such a link elsewhere, and the next be given what it points at."""
    for resolved in paths:
        if link := _movable_link(resolved, writable):
            raise Repairable(
                f"{link} is a symlink that the agent could point elsewhere; "
                f"check where it leads, and name that path ({resolved.real}) instead"
            )


def _refuse_missing(write: list[ResolvedPath], rules: list[ResolvedPath], writable: Layout) -> None:
    for path in (resolved.real for resolved in write):
        if writable.inherited_access(path) is not PathAccess.WRITE and not path.exists():
            raise Repairable(f"{path} does not exist; create it, or take it out of `agent.write`")
    for path in (resolved.real for resolved in rules):
        if writable.inherited_access(path) is PathAccess.WRITE and not path.exists():
            raise Repairable(
                f"{path} is served but missing, so the agent could create it; restore it, or stop serving it"
            )


class SandboxBackend(ABC):
    """An operating system feature that can limit a command to a layout."""

    name: str
    can_mount = False
    """Whether it can show a folder at another path."""

    @abstractmethod
    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        """The arguments to put before a command. Raises Repairable for a layout that it cannot enforce."""

    @abstractmethod
    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        """Whether nothing that a command started is left when it exits."""
