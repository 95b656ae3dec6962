"""Which files of a folder hold rules. A served folder may also hold data and whole projects."""

import re

from reactor_core.event import Json
from reactor_core.parsing.text import decode_text

_SUFFIXES = (".yaml", ".yml", ".json")
_BACKUP = re.compile(
    r"^[.#~]|\.(?:bak|orig|old|tmp)\.\w+$"
    r"|\.sync-conflict-|conflicted copy|_(?:BACKUP|BASE|LOCAL|REMOTE)_\d+\."
)
_SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", "__MACOSX"})
_SAMPLE_SIZE = 65536  # how much is searched of a file that is too large to load


def is_candidate(name: str) -> bool:
    """Whether a walk takes a file of this name."""
    return name.lower().endswith(_SUFFIXES) and not _BACKUP.search(name)


def is_searched_folder(name: str) -> bool:
    """Whether a walk enters a folder of this name."""
    return not name.startswith(".") and name not in _SKIPPED_FOLDERS


def has_rule_keys(data: bytes, max_size: int) -> bool:
    """Whether a file has the keys of a rule anywhere in its text.

    This spares the parsing of large data files. For a file that does not parse, it is the only test.
    """
    text = decode_text(data if len(data) <= max_size else data[:_SAMPLE_SIZE]).text
    lowered = text.replace("\0", "").lower()  # so that rules in UTF-32 are reported, and not passed over

    def has(*keys: str) -> bool:
        return any(re.search(rf"""{key}["'\u201d]?\s?[:\uff1a]""", lowered) for key in keys)

    if has("source"):
        return has("kind", "goal", "actions")
    return has("workflows") or (has("name") and (has("goal") or (has("actions") and has("kind"))))


def resembles_rules(document: Json) -> bool:
    """Whether parsed data has the shape of rules. It is lenient, so that a misspelt key is reported."""
    if isinstance(document, list):
        return any(map(_resembles_rule, document))
    keys = _lowered(document)
    return (
        _resembles_rule(document)
        or any(resembles_rules(keys[key]) for key in ("rules", "rule") if key in keys)
        or any(map(_resembles_rule, _lowered(keys.get("rules")).values()))
        or any(map(_resembles_workflow, _lowered(keys.get("workflows")).values()))
    )


def _resembles_rule(value: Json) -> bool:
    keys = _lowered(value)
    if "source" in keys:
        return "goal" in keys or "actions" in keys or _has_kinds(keys["source"])
    return "name" in keys and ("goal" in keys or _has_kinds(keys.get("actions")))


def _resembles_workflow(value: Json) -> bool:
    if isinstance(value, list):
        return any(isinstance(action, dict) for action in value)
    return "actions" in _lowered(value) or _has_kinds(value)


def _has_kinds(value: Json) -> bool:
    return any("kind" in _lowered(item) for item in (value if isinstance(value, list) else [value]))


def _lowered(value: Json) -> dict[str, Json]:
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
