"""What people write for a key, from habit or from other tools. Only messages use these."""

from collections.abc import Collection

_SYNONYMS = {
    "actions": "do then steps",
    "after": "at delay",
    "api_url": "url api",
    "args": "arguments with params",
    "base": "target target_branch",
    "body": "description",
    "branch": "ref",
    "changes": "events on",
    "conditions": "if when",
    "count": "n",
    "cron": "schedule expression expr",
    "every": "interval",
    "goal": "prompt",
    "id": "name",
    "json": "body data",
    "kind": "type",
    "matches": "pattern regex regexp",
    "max_output": "max_tokens",
    "max_steps": "max_turns steps",
    "max_wait": "max maximum max_delay limit",
    "name": "id rule",
    "network": "net internet",
    "on_failure": "on_error on_fail",
    "op": "operator",
    "path": "file glob folder dir directory",
    "payload": "event input",
    "programs": "commands bins binaries tools",
    "pull_request": "pr mr merge_request",
    "ref": "branch tag commit revision rev",
    "repo": "url git repository clone",
    "retries": "retry max_retries",
    "rule": "name",
    "run": "command cmd script",
    "secret": "token key",
    "setup": "before prepare",
    "size": "max count max_size max_events limit",
    "source": "on",
    "text": "message contains content value prompt",
    "timezone": "tz zone",
    "to": "url urls",
    "wait": "time window within every timeout max_wait interval delay quiet for",
    "workspace": "cwd",
}


def meant_by(word: str, known: Collection[str]) -> str | None:
    """The one of `known` that `word` is another name for."""
    return next((key for key in known if word in _SYNONYMS.get(key, "").split()), None)
