"""Views cut down to what a model needs, since it pays for every character."""

from collections.abc import Mapping, Sequence

from reactor_core.event import Json
from reactor_core.parsing.json_text import clip, dump

ToolReply = Mapping[str, Json]

LONGEST_REPLY = 16_000
_LONGEST_FIELD = 3000
_LONGEST_LINE = 400
_FOR_THE_OWNER = ("file", "line", "yaml", "when", "event_id")
_NEVER_LEFT_OUT = ("payload", "actual", "runs_per_day")
_DATA = ("payload", "meta", "definition", "args", "actual", "expected")


def shaped(view: Mapping[str, Json], longest: int = _LONGEST_FIELD) -> dict[str, Json]:
    """Without empty fields, and with each value bounded by itself, so that a long one hides no other."""
    return {
        key: _value(key, value, longest)
        for key, value in view.items()
        if key in _NEVER_LEFT_OUT or (key not in _FOR_THE_OWNER and value not in (None, "", [], {}))
    }


def line(view: Mapping[str, Json], *keys: str) -> dict[str, Json]:
    """One of many in a list."""
    return shaped({key: view[key] for key in keys if key in view}, _LONGEST_LINE)


def listing(noun: str, lines: Sequence[ToolReply], advice: str, share: int = 3) -> dict[str, Json]:
    """As many whole lines as fit in `share` quarters of a reply."""
    room = LONGEST_REPLY * share // 4
    shown = [each for each in lines if (room := room - len(dump(each))) > 0]
    more = len(lines) - len(shown)
    return {noun: shown} | ({f"more_{noun}": f"{more} more are not shown; {advice}"} if more else {})


def with_next_step(view: Mapping[str, Json]) -> dict[str, Json]:
    name = view["name"]
    steps = {
        "unconfirmed": "It does not run yet. Define it without what it needs, or ask the user to review it "
        f"with `reactor confirm {name}` in their own terminal, or in the task centre.",
        "suggested": "It never fires as it is. Ask the user, then call cron_accept or cron_reject.",
    }
    return shaped({**view, "next_step": steps.get(view["state"])})


def as_text(view: ToolReply) -> str:
    room = LONGEST_REPLY
    text = dump(view).decode()
    while len(text) > LONGEST_REPLY:
        room = room * 3 // 4
        text = dump(clip(view, room)).decode()
    return text


def _value(key: str, value: Json, longest: int) -> Json:
    if key not in _DATA and isinstance(value, dict):
        return shaped(value, longest)
    if key not in _DATA and isinstance(value, list):
        return [_value(key, item, longest) for item in value]
    return clip(value, longest)
