"""Turns the model of a rule into the text of its file."""

from pathlib import Path

from benchmarks.daemon import Rule, rules_text
from benchmarks.everyday.model import Kind, RuleModel

LOG_NAME = "app.log"
GUARDS: dict[str, Rule] = {
    "queue": {},
    "parallel": {"guards": {"overlap": "parallel"}},
    "batch": {"guards": {"batch": {"size": 3, "wait": "150ms"}}},
    "budget": {"guards": {"budget": {"runs_per_day": 1}}},
    "approval": {"risk": "high"},
}


def rule_text(rule: RuleModel, watched: Path, target: str) -> str:
    """`watched` is the rule's own folder, and `target` the address of the target."""
    url = f"{target}/{rule.tag}"
    report = {"run": "{{ run.id }}", "work": rule.work, **_what_to_report(rule)}
    keys = {
        "name": rule.name,
        "description": f"version {rule.version}",
        "source": _source(rule, watched, url),
        **({} if rule.kind is Kind.TICK else GUARDS[rule.guard]),
        "retry_delay": "20ms",
        "actions": [{"kind": "webhook", "url": url, "json": report}],
    }
    if rule.kind is Kind.LIST:
        keys["conditions"] = [{"field": "$.items[*]", "op": "added", "by": "$.id"}]
    if rule.broken:
        keys["soruce"] = "a slip"
    return rules_text([keys])


def _what_to_report(rule: RuleModel) -> Rule:
    match rule.kind:
        case Kind.TICK:
            return {"slot": "{{ payload.scheduled_at }}"}
        case Kind.ONE_OFF:
            return {"seen": rule.matches[0].mark}
        case Kind.LIST:
            return {"seen": "{{ added }}"}
    return {"seen": "{{ events }}"}


def _source(rule: RuleModel, watched: Path, url: str) -> Rule:
    files = {"kind": "file-watch", "existing": True}
    sources: dict[Kind, Rule] = {
        Kind.HOOK: {"kind": "webhook", "path": rule.tag},
        Kind.FOLDER: {**files, "path": f"{watched}/*.json", "settle": f"{20 + rule.pace}ms"},
        Kind.LOG: {**files, "path": f"{watched}/{LOG_NAME}", "tail": True},
        Kind.LIST: {"kind": "http-poll", "url": url, "every": f"{150 + rule.pace}ms"},
        Kind.ONE_OFF: {"kind": "cron", "at": rule.at},
        Kind.TICK: {"kind": "cron", "every": f"{400 + rule.pace}ms"},
    }
    return sources[rule.kind]
