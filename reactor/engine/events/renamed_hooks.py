"""The paths that hooks have lost through a rename of their rule. A sender may still use them."""

from collections.abc import Container

from reactor.store.state import Namespace, StateStore


class RenamedHooks:
    """For each such path, the one that its rule got next."""

    def __init__(self, state_store: StateStore) -> None:
        self._next = state_store.state_map(Namespace.IDENTITIES, "hooks")

    def current_path(self, path: str) -> str:
        while path in self._next:
            path = self._next[path]
        return path

    def move(self, old: str, new: str) -> None:
        if old != new:
            self._next.remove(new)  # So the paths never form a circle.
            self._next.put(old, new)

    def prune(self, served: Container[str], absent: Container[str]) -> None:
        """Forgets the paths that lead to no rule."""
        for old, path in [(old, self.current_path(old)) for old in self._next]:
            if path not in served and path not in absent:
                self._next.remove(old)
