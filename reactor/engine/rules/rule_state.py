"""All that is stored under a rule's name, so that it moves with a rename and is pruned with the rule."""

from reactor.store.state import Namespace, StateStore

_OWNED = (Namespace.MEMORY, Namespace.HEALTH, Namespace.PROBLEMS, Namespace.COOLDOWNS)
"""In these, each rule has a map of its own."""
_LISTED = (Namespace.PAUSES, Namespace.LAST_RUNS)
"""In these, each rule has one key of a common map."""


class RuleStateStore:
    """The state of rules by name. A source's state is not here: it is stored under its feed's key."""

    def __init__(self, state_store: StateStore) -> None:
        self._state_store = state_store

    def names(self) -> set[str]:
        store = self._state_store
        owners = {name for each in _OWNED for name, values in store.owners(each).items() if name and values}
        return owners.union(*map(store.state_map, _LISTED))

    def rename(self, old: str, new: str) -> None:
        for namespace in _OWNED:
            self._state_store.copy(namespace, old, new)
            self._state_store.discard(namespace, old)
        for values in map(self._state_store.state_map, _LISTED):
            if old in values:
                values.put(new, values[old])
                values.remove(old)

    def forget(self, name: str) -> None:
        """The cooldowns stay, so that removing a rule and defining it again does not end them."""
        for namespace in _OWNED:
            if namespace is not Namespace.COOLDOWNS:
                self._state_store.discard(namespace, name)
        for namespace in _LISTED:
            self._state_store.state_map(namespace).remove(name)

    def move_files(self, name: str, old: str, new: str) -> None:
        """Gives the baselines of files the paths that those files have now."""
        memories = self._state_store.owners(Namespace.MEMORY).get(name)
        for entity in list(memories or ()):
            if memories and (entity == old or entity.startswith(f"{old}/")):
                memories.put(new + entity.removeprefix(old), memories[entity])
                memories.remove(entity)
