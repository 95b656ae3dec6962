"""Short rules for the tests of dry runs, backtests and explanations."""

import json
from pathlib import Path

HOOK = {"kind": "webhook"}


def rule(*conditions, name="r", source=HOOK, **keys):
    work = {} if "goal" in keys else {"actions": [{"kind": "log", "text": "fired"}]}
    return {"name": name, "source": source, "conditions": list(conditions), **work, **keys}


def leaf(field, op, value=None):
    return {"field": field, "op": op} | ({} if value is None else {"value": value})


def save(name, data):
    Path(name).write_text(json.dumps(data, indent=1))
    return name
