"""The first steps of a run's trace: its event, and what each condition made of it."""

from conditions.matcher import Decision
from conditions.outline import OutlineLine, outline
from conditions.verdict import Verdict
from reactor.engine.live_rule import LiveRule
from reactor_core.event import Event, Json
from reactor_core.trace import Step, StepKind

_MAX_REMEMBERED = 1024
_MAX_REMEMBERED_TEXT = 200

_descriptions: dict[int, tuple[Verdict, tuple[str, dict[str, Json]]]] = {}
"""By the id of a condition, its last verdict and the words for it. The verdict keeps the condition alive."""


def first_steps(live: LiveRule, entity: str, decision: Decision, event: Event, manual: bool) -> list[Step]:
    now, about = event.time, f" about {entity}" if entity else ""
    text = f"{event.id} from {'a person' if manual else live.definition.rule.source.kind}{about}"
    if event.meta.get("truncated") is True:
        text += ", which has only the first pages of a longer list"
    steps = [Step(now, StepKind.EVENT, text, None, {"event": event.id})]
    if (verdicts := decision.verdicts) and live.matcher.is_nested:
        steps += (_outline_step(line, now) for line in outline(live.matcher.conditions, verdicts))
    else:
        for verdict in verdicts:
            text, data = _describe(verdict)
            steps.append(Step(now, StepKind.CONDITION, text, verdict.result, data))
    if decision.note:
        steps.append(Step(now, StepKind.CONDITION, decision.note, True))
    return steps


def _describe(verdict: Verdict) -> tuple[str, dict[str, Json]]:
    """Most conditions that hold see the same short text each time, so those are put into words once."""
    key, values = id(verdict.leaf), verdict.values
    if (last := _descriptions.get(key)) and last[0] == verdict:
        return last[1]
    data = verdict.as_json()
    description = data.pop("text"), data
    # Only text, since Python holds 1, 1.0 and True equal.
    is_text = len(values) == 1 and isinstance(values[0], str) and verdict.before is None
    if is_text and len(values[0]) <= _MAX_REMEMBERED_TEXT:
        if len(_descriptions) >= _MAX_REMEMBERED:
            _descriptions.clear()
        _descriptions[key] = verdict, description
    return description


def _outline_step(line: OutlineLine, now: float) -> Step:
    data: dict[str, Json] = (
        line.verdict.as_json() if line.verdict else {"result": line.result, "text": line.text}
    )
    if line.depth:
        data["depth"] = line.depth
    return Step(now, StepKind.CONDITION, data.pop("text"), line.ok, data)


def without_values(step: Step) -> Step:
    return step._replace(data={"depth": step.data["depth"]} if step.data and "depth" in step.data else {})
