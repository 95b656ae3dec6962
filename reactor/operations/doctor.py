"""The machine and the rules, examined in the daemon's own environment."""

from reactor import __version__
from reactor.insight.doctor import Diagnosis, DiagnosisView, Health, examine_machine, examine_rules
from reactor.operations.base import Call, operation
from reactor.operations.views import redacted


@operation("GET", "/api/doctor")
async def doctor(call: Call) -> list[DiagnosisView]:
    """Home, disk, database, model, sandbox and every rule's preflight, as the daemon finds them."""
    runtime, registry = call.runtime, call.runtime.registry
    found = [Diagnosis("daemon", Health.OK, f"version {__version__} at {runtime.url}")]
    found += await examine_machine(runtime.home, runtime.settings, runtime.services)
    if runtime.journal.problem:
        found.append(Diagnosis("database", Health.FAULT, runtime.journal.problem))
    found += [Diagnosis("rule file", Health.FAULT, str(each), each.rule) for each in registry.mistakes]
    for feed in runtime.feeds:
        if feed.failures:
            text = f"its source is failing: {feed.error}"
            found += [Diagnosis("rule", Health.WARNING, text, name) for name in feed.members]
    found += await examine_rules(list(registry.rules.values()), runtime.executor, runtime.services)
    return [redacted(runtime, each.as_json()) for each in found]
