"""Loads and compiles rules without a daemon, so that they can be tried out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from executor.attempt.executor import Executor
from reactor.engine.live_rule import LiveRule
from reactor.home import Home
from reactor.rules.definition import Definition, Provenance, WorkflowDefinition
from reactor.rules.from_files import ServedFiles, read_served
from reactor.rules.loading.result import InvalidRules, Loaded
from reactor.rules.loading.search import ExcludedFolders
from reactor.settings import Settings, load_settings
from reactor_core.errors import InvalidInput, NotFound, did_you_mean
from reactor_core.services import Services


class Offline:
    """The settings, services and executor that a daemon would have, for a command that runs without one."""

    def __init__(self, home: Home | None = None, settings: Settings | None = None) -> None:
        self.home = home or Home.find()
        self.settings = settings or load_settings(self.home)
        self.services = Services(self.home.path, self.settings.limits, self.settings.vars)
        self.executor = Executor(self.services, self.settings.models)
        self._zone = self.settings.zone()

    def read(self, paths: Sequence[Path]) -> ServedFiles:
        return read_served(
            [path.expanduser() for path in paths], self.settings.limits, ServedFiles(), ExcludedFolders()
        )

    def prepare(self, definition: Definition, workflows: Mapping[str, WorkflowDefinition]) -> LiveRule:
        if not (provenance := definition.provenance).base.is_absolute():
            definition = replace(definition, provenance=replace(provenance, base=provenance.base.absolute()))
        return LiveRule(definition, workflows, self.executor.starts_agent, self._zone)

    def rules(self, served: ServedFiles, origin: str, name: str | None = None) -> list[LiveRule]:
        """All of them, or the one with that name. Any mistake is an error."""
        if served.mistakes:
            raise InvalidRules(served.mistakes)
        return [
            self.prepare(served.rules[each], served.workflows)
            for each in select_names(served.rules, name, origin)
        ]


def as_served(loaded: Loaded, provenance: Provenance) -> ServedFiles:
    """Loaded text, in the form that rule files have once they are read."""
    return ServedFiles(
        {
            each.rule.name: Definition(each.rule, each.document, provenance, each.line)
            for each in loaded.rules
        },
        {
            name: WorkflowDefinition(each.workflow, each.document, provenance)
            for name, each in loaded.workflows.items()
        },
        loaded.problems,
    )


def select_names(rules: Mapping[str, object], name: str | None, origin: str) -> list[str]:
    """All the rules' names, or only `name` if it is given. `origin` names the file in an error."""
    if not rules:
        raise InvalidInput(f"{origin} holds no rule")
    if name is not None and name not in rules:
        raise NotFound(f'{origin} holds no rule "{name}"{did_you_mean(name, rules)}')
    return list(rules) if name is None else [name]


def only_rule(rules: Sequence[LiveRule], origin: str) -> LiveRule:
    if len(rules) > 1:
        names = ", ".join(rule.name for rule in rules[:10]) + (", ..." if len(rules) > 10 else "")
        raise InvalidInput(f"{origin} holds {len(rules):,} rules; name the one to try (--rule NAME): {names}")
    return rules[0]
