"""Finds the rules that were renamed: a name is gone, and the same source and work are under another."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping

from reactor.rules.identity import RuleIdentity


def find_renames(
    before: Mapping[str, RuleIdentity], now: Mapping[str, RuleIdentity], is_free: Callable[[str], bool]
) -> dict[str, str]:
    """Maps old names to new ones. Of several equal rules, the first is paired with the first.

    `before` and `now` hold the names that may have changed hands. A new name must be free, or be given up
    by another rename.
    """
    unchanged = {name for name, each in now.items() if name in before and _is_same(each, before[name])}
    left: defaultdict[tuple[str, ...], deque[str]] = defaultdict(deque)
    for name, identity in before.items():
        if name not in unchanged:
            for mark in _marks(name, identity):
                left[mark].append(name)
    renames: dict[str, str] = {}
    for new, identity in now.items():
        for mark in () if new in unchanged else _marks(new, identity):
            candidates = left[mark]
            while candidates and candidates[0] in renames:
                candidates.popleft()
            if candidates and (not identity.base or identity.watches_same_as(before[candidates[0]])):
                renames[candidates.popleft()] = new
                break
    while taken := [old for old, new in renames.items() if new not in renames and not is_free(new)]:
        for old in taken:
            del renames[old]
    return renames


def _is_same(identity: RuleIdentity, earlier: RuleIdentity) -> bool:
    same_keys = (identity.work, identity.senders) == (earlier.work, earlier.senders)
    return same_keys and identity.watches_same_as(earlier)


def _marks(name: str, identity: RuleIdentity) -> Iterator[tuple[str, ...]]:
    """What a rule has in common with itself under another name. One equal mark is enough."""
    keys = identity.work, identity.watched, identity.senders
    yield *keys, "at", identity.place
    if identity.base:
        yield *keys, "beside its file", identity.relative_place()
    elif identity.place == f"/{name}":
        yield *keys, "at the hook of its name"
