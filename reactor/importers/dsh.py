"""Turns dsh-reactor's rules.json into rules."""

import json
import re

from pydantic import ValidationError

from reactor.importers.builder import ImportResult, RuleFileBuilder, escape_template, without_empty
from reactor.importers.dsh_format import DshAction, DshBudget, DshCondition, DshRule, DshVerify
from reactor.rules.loading.errors import explain
from reactor.rules.loading.json_file import read_json
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.documents import Unparsable, decode

_HEADING = (
    "Imported from dsh-reactor. Disable these rules there before you serve this file, or they run twice."
)
_PLACEHOLDER = re.compile(r"\{\{([^}]+)\}\}")
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_HOOK = "reactor/webhook"
_TOOLS = {
    **dict.fromkeys(("shell", "bash"), ("run_command",)),
    **dict.fromkeys(("file_read", "read"), ("read_file", "search")),
    **dict.fromkeys(("file_write", "write", "edit"), ("write_file", "edit_file")),
}


def import_dsh(text: str | bytes) -> ImportResult:
    """Takes the plugin's store, or one rule in the same form. Raises `InvalidInput` for anything else."""
    documents = read_json(decode(text, len(text)))
    for flaw in documents.flaws:
        raise Unparsable(flaw.line, flaw.message)
    store = next(iter(documents.values), None)
    if isinstance(store, dict) and "source" in store:
        store = {"version": 1, "rules": [store]}
    if not isinstance(store, dict) or store.get("version") != 1 or not isinstance(store.get("rules"), list):
        raise InvalidInput('this is not a rules.json of dsh-reactor: {"version": 1, "rules": [...]}')
    builder = RuleFileBuilder(_HEADING)
    for number, entry in enumerate(store["rules"], 1):
        title = (entry.get("name") or entry.get("id")) if isinstance(entry, dict) else None
        origin = f"rule {number} ({title})" if title else f"rule {number}"
        try:
            translation = _Translation(DshRule.model_validate(entry))
            builder.add(origin, str(title or ""), translation.keys(), translation.notes)
        except ValidationError as error:
            builder.refuse(origin, "; ".join(sentence for _, sentence in explain(error, DshRule, entry)))
        except InvalidInput as error:
            builder.refuse(origin, str(error))
    return builder.finish()


class _Translation:
    """Gives the keys of Reactor's rule for one of dsh-reactor, and notes what will work in another way."""

    def __init__(self, rule: DshRule) -> None:
        self._rule = rule
        self.notes = [f'the key "{key}" has no counterpart' for key in rule.unknown_keys()]

    def keys(self) -> dict[str, Json]:
        rule = self._rule
        is_goal = rule.mode == "goal" and bool(rule.goal)
        budget = rule.constraints.budget if is_goal else DshBudget()
        leaves = [self._condition(condition) for condition in rule.conditions]
        if rule.risk_level == "high" and not rule.require_approval:
            self.notes.append("riskLevel without requireApproval asked nobody; add risk: high to be asked")
        return without_empty(
            description=rule.description or (rule.name if " " in rule.name else None),
            enabled=None if rule.enabled else False,
            source=self._source(),
            conditions=[{"any": leaves}] if rule.condition_logic == "OR" and len(leaves) > 1 else leaves,
            **(self._goal() if is_goal else self._actions()),
            risk="high" if rule.require_approval else None,
            guards=without_empty(
                cooldown=_duration(rule.cooldown_ms),
                on_cooldown="skip" if rule.cooldown_ms else None,
                debounce=_duration(rule.aggregation_window_ms),
                budget=without_empty(
                    runs_per_day=budget.max_runs_per_day or None,
                    tokens_per_run=budget.max_tokens_per_run or None,
                ),
            ),
        )

    def _source(self) -> dict[str, Json]:
        source = self._rule.source
        every = _duration(source.interval_ms)
        if source.kind == "http-poll":
            headers = {name: escape_template(value) for name, value in source.headers.items()}
            url = escape_template(source.target)
            return without_empty(
                kind=source.kind, url=url, every=every, method=source.method, headers=headers
            )
        if source.kind == "command":
            self._note_folder()
            return without_empty(kind=source.kind, run=escape_template(source.target), every=every)
        if source.kind == "file-watch":
            self.notes.append("the file is read when it changes, not at each interval")
            return {"kind": source.kind, "path": self._path(source.target), "existing": True}
        path = source.target.strip("/") or _HOOK
        self.notes.append(f"senders must now post to /hooks/{path}, with `reactor token --webhook`")
        return {"kind": source.kind, "path": path}

    def _condition(self, condition: DshCondition) -> dict[str, Json]:
        if not condition.field.startswith("$"):
            raise InvalidInput(f'the field "{condition.field}" never had a value: it does not start with "$"')
        # The plugin splits a path at dots and brackets, and looks each part up in JavaScript's way.
        parts = list(filter(None, (part.strip("\"'") for part in re.split(r"[.\[\]]", condition.field[1:]))))
        self._note_length(parts)
        if condition.op == "changed":
            self.notes.append("the first reading is now the baseline of changed, and does not fire")
        leaf = {"field": "$" + "".join(map(_path_step, parts)), "op": condition.op}
        takes_value = condition.op not in ("exists", "changed") and "value" in condition.model_fields_set
        return {**leaf, "value": condition.value} if takes_value else leaf

    def _actions(self) -> dict[str, Json]:
        rule = self._rule
        if rule.goal or rule.constraints.model_fields_set:
            self.notes.append("goal and constraints are dropped; they were unused outside goal mode")
        if len(rule.actions) > 1:
            self.notes.append("a failed action now ends the run; the actions after it do not run")
        return {"actions": [self._action(action) for action in rule.actions]}

    def _action(self, action: DshAction) -> dict[str, Json]:
        if action.kind == "shell":
            self._note_folder()
            self.notes.append("a shell action now has a time-out; raise its timeout for a long command")
            return {"kind": "shell", "run": self._template(action.target)}
        if action.kind == "webhook":
            event = {"payload": "{{ payload }}", "triggeredAt": "{{ event.time }}"}
            body = {**_escape_json(action.payload), "_reactor": event}
            return {"kind": "webhook", "url": escape_template(action.target), "json": body}
        if action.session == "current":
            self.notes.append('session "current" is dropped; the prompt starts a fresh conversation')
        self._note_private_folder()
        self._note_sandbox()
        return {"kind": "prompt", "text": self._template(action.target)}

    def _goal(self) -> dict[str, Json]:
        rule, limits = self._rule, self._rule.constraints
        if rule.actions:
            self.notes.append("actions are dropped; they were unused in goal mode")
        if limits.budget.max_retries:
            self.notes.append("retries now follow only transient failures; agent.repair covers failed checks")
        if limits.working_dir:
            self.notes.append("the agent now works in a copy of workingDir; its change arrives once verified")
        else:
            self._note_private_folder()
        network = "network" in limits.required_capabilities
        if not network:
            self._note_sandbox()
        return {
            "goal": escape_template(rule.goal or ""),
            "workspace": self._path(limits.working_dir) if limits.working_dir else None,
            "agent": without_empty(
                max_steps=limits.max_steps or None,
                timeout=_duration(limits.budget.max_runtime_ms or limits.timeout_minutes * 60_000),
                tools=self._tools(),
                network=network or None,
            ),
            "requires": without_empty(
                programs=["git"] if "git" in limits.required_capabilities else None, network=network or None
            ),
            "verify": [_check(limits.verify)] if limits.verify else None,
            "retries": limits.budget.max_retries or None,
        }

    def _tools(self) -> list[str]:
        allowed = self._rule.constraints.allowed_tools
        self.notes += [f'the agent has no tool "{name}"' for name in allowed if name.lower() not in _TOOLS]
        tools = list(dict.fromkeys(tool for name in allowed for tool in _TOOLS.get(name.lower(), ())))
        # A list of unknown tools must not turn into all tools.
        return tools or (list(_TOOLS["read"]) if allowed else [])

    def _template(self, text: str) -> str:
        """The plugin's placeholders start inside the payload, though its docs write `{{payload.field}}`."""
        pieces = _PLACEHOLDER.split(text)
        for index, piece in enumerate(pieces):
            if index % 2 == 0:
                pieces[index] = escape_template(piece)
                continue
            parts = piece.strip().split(".")
            parts = parts[1:] if parts[0] == "payload" else parts
            self._note_length(parts)
            self.notes.append("a placeholder for a missing field now fails the run, where it gave empty text")
            pieces[index] = "{{ payload" + "".join(map(_path_step, parts)) + " }}"
        return "".join(pieces)

    def _path(self, path: str) -> str:
        if re.match(r"[A-Za-z]:[\\/]|\\\\", path):
            self.notes.append(f"{path} is a Windows path; change it")
        elif not path.startswith("/"):
            self._note_folder()
        return path

    def _note_folder(self) -> None:
        self.notes.append("commands and relative paths now start from the rule file's folder")

    def _note_private_folder(self) -> None:
        self.notes.append("the agent now works in a private folder; set workspace to give it a project")

    def _note_sandbox(self) -> None:
        self.notes.append(
            "the agent now works in a sandbox with no network; set agent.network to give it one"
        )

    def _note_length(self, parts: list[str]) -> None:
        if parts[-1:] == ["length"]:
            self.notes.append('".length" now means a key of that name, not the length of a list or text')


def _check(verify: DshVerify) -> dict[str, Json]:
    if verify.type == "file-exists":
        return {"kind": "file-exists", "path": escape_template(verify.path)}
    return without_empty(
        kind="command", run=escape_template(verify.cmd), timeout=_duration(verify.timeout_ms)
    )


def _path_step(part: str) -> str:
    """Spelt alike in JSONPath and in a template."""
    if _WORD.fullmatch(part):
        return f".{part}"
    return f"[{part}]" if _INDEX.fullmatch(part) else f"[{json.dumps(part, ensure_ascii=False)}]"


def _escape_json(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _escape_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escape_json(item) for item in value]
    return escape_template(value) if isinstance(value, str) else value


def _duration(milliseconds: float | None) -> str | None:
    """Exact, in the largest unit that fits."""
    if not milliseconds:
        return None
    units = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000))
    unit, size = next(((unit, size) for unit, size in units if milliseconds % size == 0), ("ms", 1))
    return f"{milliseconds / size:.15g}{unit}"
