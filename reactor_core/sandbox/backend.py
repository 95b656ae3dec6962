"""The interface to a system facility that can hold a command to a layout."""

from abc import ABC, abstractmethod
from pathlib import Path

from reactor_core.sandbox.layout import Layout
from reactor_core.sandbox.policy import Sandbox


class Backend(ABC):
    name: str

    @abstractmethod
    def prefix(self, sandbox: Sandbox, layout: Layout, cwd: Path) -> list[str]:
        """The words to put before a command. Raises Repairable for a layout that it cannot enforce."""

    @abstractmethod
    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        """Whether nothing that a command started is left when it exits."""
