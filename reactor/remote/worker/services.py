"""A worker's services, which also protect a daemon on the same machine."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from reactor_core.limits import Limits
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services


class WorkerServices(Services):
    def __init__(self, home: Path, limits: Limits) -> None:
        super().__init__(home, limits)
        self._homes = {home}

    def keep_from_agents(self, daemon_home: Path, rule_paths: Iterable[Path]) -> None:
        self._homes.add(daemon_home)
        self.rule_paths.update(rule_paths)
        self._homes, self.rule_paths = _present(self._homes) | {self.home}, _present(self.rule_paths)

    def sandbox(self, rule: str, workspace: Path, **grants: Any) -> Sandbox:
        return replace(super().sandbox(rule, workspace, **grants), hidden=tuple(sorted(self._homes)))


def _present(paths: set[Path]) -> set[Path]:
    return set(filter(os.path.exists, paths))
