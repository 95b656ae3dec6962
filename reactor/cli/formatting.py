"""Turns the rules, runs and budgets in the daemon's replies into short texts."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from reactor.cli.output import Span, Tone, hint, warn
from reactor.words import counted, gist
from reactor_core.clock import format_duration

View = dict[str, Any]
_ERROR_LINES = 5
_NEEDS_OF_A_KIND = 10
_TONES = {
    "active": Tone.GOOD,
    "succeeded": Tone.GOOD,
    "failed": Tone.BAD,
    "running": Tone.ACCENT,
    "verifying": Tone.ACCENT,
    "queued": Tone.PLAIN,
    "disabled": Tone.FAINT,
    "cancelled": Tone.FAINT,
}


def state(rule: View) -> Span:
    if rule["state"] == "active" and not rule["health"]["ok"]:
        return Span("failing", Tone.BAD)
    return Span(rule["state"], _TONES.get(rule["state"], Tone.WARNING))


def by_state(counts: Mapping[str, int]) -> str:
    """Such as `9 rules (6 active, 3 disabled)`."""
    total = counted(sum(counts.values()), "rule")
    if set(counts) <= {"active"}:
        return total
    return f"{total} ({', '.join(f'{count:,} {name}' for name, count in sorted(counts.items()))})"


def outcome(run: View) -> Span:
    """Such as `blocked (cooldown) x3`."""
    text = run["status"]
    if cause := run["reason"] or run["failure"]:
        text += f" ({cause})"
    if run["count"] > 1:
        text += f" x{run['count']}"
    return Span(text, _TONES.get(run["status"], Tone.WARNING))


def result_text(run: View) -> str:
    text = run["summary"] if run["status"] == "succeeded" else run["message"] or run["summary"]
    return str(run.get("waits_for") or text or "")


def result_line(run: View) -> str:
    """A run's result for a table. A long error keeps its first and its last line."""
    text = result_text(run)
    return gist(text, 1000) if text == run["message"] and text.count("\n") > _ERROR_LINES else text


def duration_text(run: View) -> str:
    return "" if run["duration"] is None else format_duration(run["duration"])


def spend(budget: View) -> str:
    """Such as `3 of 50 runs, 1,200 tokens`."""
    used, limits, parts = budget["today"], budget["limits"], []
    for noun in ("run", "token"):
        if (limit := limits.get(f"{noun}s_per_day")) is None:
            parts.append(counted(used[f"{noun}s"], noun))
        else:
            parts.append(f"{used[f'{noun}s']:,} of {counted(limit, noun)}")
    if "cost_per_day" in limits:
        parts.append(f"{dollars(used['cost'])} of {dollars(limits['cost_per_day'])}")
    elif used["cost"]:
        parts.append(dollars(used["cost"]))
    return ", ".join(parts)


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpt(value: object, length: int = 300) -> str:
    text = as_text(value)
    return text if len(text) <= length else f"{text[:length]}…"


def health(needs: View) -> Span:
    if count := needs["count"]:
        return Span(f"{counted(count, 'thing needs', 'things need')} you", Tone.BAD)
    return Span("ok", Tone.GOOD)


def show_needs(needs: View, *, with_rule: bool = True) -> None:
    """Prints the first few of each kind, each with the commands that deal with it."""
    shown: Counter[str] = Counter()
    for need in needs["first"]:
        if shown[need["kind"]] < _NEEDS_OF_A_KIND:
            shown[need["kind"]] += 1
            about = f"{need['rule']}: " if with_rule and need["rule"] and need["kind"] != "mistake" else ""
            warn(about + need["text"])
            if need["commands"]:
                hint(f"  {', or '.join(f'`{command}`' for command in need['commands'])}")
    if more := needs["count"] - shown.total():
        warn(f"and {more:,} more; `reactor doctor` lists them all")
