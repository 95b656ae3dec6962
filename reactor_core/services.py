"""What sources, actions and checks share for as long as the daemon runs."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType

from reactor_core.environment import Environment
from reactor_core.event import Json
from reactor_core.http import HttpClient
from reactor_core.limits import Limits
from reactor_core.network import Network
from reactor_core.processes import Processes
from reactor_core.sandbox import Sandbox


class Services:
    """The shared HTTP client, process runner, environment variables and limits of one Reactor home."""

    def __init__(self, home: Path, limits: Limits, plain: Mapping[str, Json] = MappingProxyType({})) -> None:
        """`plain` is the `vars` setting."""
        self.home = home
        self.limits = limits
        self.environment = Environment(home, plain)
        self.environment.export_network_variables()
        self.http = HttpClient(limits)
        self.processes = Processes(home, limits)
        self.rule_paths: set[Path] = set()
        """The served rule files and folders, which no agent may write."""
        self.hidden = {home}
        """The homes of Reactor on this machine, which no agent may read."""
        self.is_rule_file: Callable[[Path, bytes | None], bool] = self._may_be_rule_file
        """Whether the daemon would load this content from this real path. None stands for any content."""

    def private_folder(self, rule: str, purpose: str) -> Path:
        """Where a rule keeps its own files. The folder may not exist yet."""
        return self.home / purpose / rule

    def sandbox(
        self,
        rule: str,
        workspace: Path,
        *,
        network: Network = False,
        read: Iterable[Path] = (),
        write: Iterable[Path] = (),
        pinned: bool = False,
    ) -> Sandbox:
        """The sandbox of a rule's commands. It hides Reactor's home and makes rule files read-only."""
        return Sandbox(
            workspace=workspace,
            home=self.private_folder(rule, "homes"),
            network=network,
            read=tuple(read),
            write=tuple(write),
            hidden=tuple(sorted(self.hidden)),
            read_only=tuple(sorted(self.rule_paths)),
            pinned=pinned,
        )

    def _may_be_rule_file(self, path: Path, _content: bytes | None) -> bool:
        return any(path.is_relative_to(served.resolve()) for served in self.rule_paths)

    async def close(self) -> None:
        try:
            await self.processes.close()
        finally:
            await self.http.close()
