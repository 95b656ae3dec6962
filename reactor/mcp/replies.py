"""Shortens an operation's reply to what a model needs, since every character costs tokens."""

from collections.abc import Mapping, Sequence

from reactor_core.event import Json
from reactor_core.parsing.json_text import clip, dump

ToolReply = Mapping[str, Json]

MAX_REPLY_LENGTH = 16_000
_MAX_VALUE_LENGTH = 3000
_MAX_ITEM_VALUE_LENGTH = 400
_OMITTED_KEYS = ("file", "line", "yaml", "when", "event_id")
_KEPT_IF_EMPTY = ("payload", "actual", "runs_per_day")
_USER_DATA_KEYS = ("payload", "meta", "definition", "args", "actual", "expected")


def compact(view: Mapping[str, Json], max_length: int = _MAX_VALUE_LENGTH) -> dict[str, Json]:
    """Drops empty keys, and cuts each value short by itself, so that a long one hides no other."""
    return {
        key: _value(key, value, max_length)
        for key, value in view.items()
        if key in _KEPT_IF_EMPTY or (key not in _OMITTED_KEYS and value not in (None, "", [], {}))
    }


def list_item(view: Mapping[str, Json], *keys: str) -> dict[str, Json]:
    """One entry of a listing: only these keys of the view, with short values."""
    return compact({key: view[key] for key in keys if key in view}, _MAX_ITEM_VALUE_LENGTH)


def listing(noun: str, items: Sequence[ToolReply], advice: str, share: int = 3) -> dict[str, Json]:
    """As many whole items as fit in `share` quarters of a reply."""
    room = MAX_REPLY_LENGTH * share // 4
    shown = [each for each in items if (room := room - len(dump(each))) > 0]
    more = len(items) - len(shown)
    return {noun: shown} | ({f"more_{noun}": f"{more} more are not shown; {advice}"} if more else {})


def with_next_step(view: Mapping[str, Json]) -> dict[str, Json]:
    """A compact view of a rule. If the rule cannot run yet, it says what the model should do."""
    name = view["name"]
    steps = {
        "unconfirmed": "It does not run yet. Define it without what it needs, or ask the user to review it "
        f"with `reactor confirm {name}` in their own terminal, or in the task centre.",
        "suggested": "It never fires as it is. Ask the user, then call cron_accept or cron_reject.",
    }
    return compact({**view, "next_step": steps.get(view["state"])})


def as_text(view: ToolReply) -> str:
    """The reply as JSON text. A long one is clipped inside its values, so it stays valid JSON."""
    room = MAX_REPLY_LENGTH
    text = dump(view).decode()
    while len(text) > MAX_REPLY_LENGTH:
        room = room * 3 // 4
        text = dump(clip(view, room)).decode()
    return text


def _value(key: str, value: Json, max_length: int) -> Json:
    if key not in _USER_DATA_KEYS and isinstance(value, dict):
        return compact(value, max_length)
    if key not in _USER_DATA_KEYS and isinstance(value, list):
        return [_value(key, item, max_length) for item in value]
    return clip(value, max_length)
