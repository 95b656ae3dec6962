"""Loads rule files. A mistake in one rule or workflow does not keep the others from loading."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

from pydantic import ValidationError

from reactor.rules.ignored_keys import ignored_keys
from reactor.rules.loading.discovery import has_rule_keys, resembles_rules
from reactor.rules.loading.errors import Model, explain, shown
from reactor.rules.loading.interning import SharedParts, identical
from reactor.rules.loading.json_file import read_json
from reactor.rules.loading.result import Loaded, LoadedRule, LoadedWorkflow, Mistake
from reactor.rules.loading.search import LASTING_ERRORS
from reactor.rules.names import check_name
from reactor.rules.schema import Rule, RuleFile, Workflow
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.event import Json
from reactor_core.fields import as_text
from reactor_core.limits import Limits
from reactor_core.parsing.documents import (
    TOP_LEVEL_DEPTH,
    DocumentPath,
    Documents,
    Flaw,
    Unparsable,
    decode,
    duplicate_key,
)
from reactor_core.parsing.yaml_text import read_yaml
from reactor_core.pipes import read_file

T = TypeVar("T")
_PIPE_TIME = 10.0  # For `reactor check /dev/stdin`.
_NO_RULES: Mapping[str, LoadedRule] = MappingProxyType({})
_MAX_MISTAKES = 100


def load_file(
    path: Path, limits: Limits, named: bool = True, known: Mapping[str, LoadedRule] = _NO_RULES
) -> Loaded:
    """Loads one file. It never raises, and may run in a thread.

    A file that was found in a folder, not `named` by the user, is passed over unless it looks like rules.
    A rule that is written exactly as the `known` rule of that name reuses its `Rule` object.
    """
    try:
        data = read_file(path, limits.rule_file_size + 1, pipe_time=_PIPE_TIME)
    except OSError as error:
        loaded = _unreadable(str(path), None, f"cannot read the file: {error.strerror}")
        return replace(loaded, try_again=not isinstance(error, LASTING_ERRORS))
    if not named:
        return load_found(data, str(path), limits, known)
    return _load(data, str(path), limits, named=True, known=known)


def load_found(data: bytes, name: str, limits: Limits, known: Mapping[str, LoadedRule] = _NO_RULES) -> Loaded:
    """Loads the content of a file that was found in a folder, or passes it over."""
    if not has_rule_keys(data, limits.rule_file_size):
        return Loaded(skipped=True)
    return _load(data, name, limits, named=False, known=known)


def load_text(text: str | bytes, name: str, limits: Limits, *, strict: bool = False) -> Loaded:
    """Reads JSON if `name` ends in .json, and YAML otherwise."""
    return _load(text, name, limits, named=True, known=_NO_RULES, strict=strict)


def load_data(data: Json, *, strict: bool = False) -> Loaded:
    """Loads rules from parsed data, so its mistakes have paths and no lines."""
    documents = Documents([data])
    return _FileLoader("", lambda _: documents, _NO_RULES, strict=strict).run(documents)


def _load(
    data: str | bytes,
    name: str,
    limits: Limits,
    *,
    named: bool,
    known: Mapping[str, LoadedRule],
    strict: bool = True,
) -> Loaded:
    try:
        text = decode(data, limits.rule_file_size)
        is_json = name.lower().endswith(".json")
        read = partial(read_json, text) if is_json else partial(read_yaml, text, limits.rule_file_size)
        documents = read()
    except InvalidInput as error:
        return _refused(name, error)
    if not named and not any(map(resembles_rules, documents.values)):
        return Loaded(skipped=True)
    return _FileLoader(name, read, known, strict=strict).run(documents)


def _refused(file: str, error: InvalidInput) -> Loaded:
    if isinstance(error, Unparsable):
        return _unreadable(file, error.line, error.reason)
    return _unreadable(file, None, f"{error}; split it, or raise limits.rule_file_size")


def _unreadable(file: str, line: int | None, message: str) -> Loaded:
    return Loaded(problems=[Mistake(file, line, (), message)], unreadable=True)


class _FileLoader:
    """Turns the parsed documents of one file into rules, workflows and mistakes."""

    def __init__(
        self,
        file: str,
        reread: Callable[[Collection[DocumentPath]], Documents],
        known: Mapping[str, LoadedRule],
        *,
        strict: bool = False,
    ) -> None:
        """With `strict`, a key that would be ignored in an owner's rule is a mistake."""
        self._file = file
        self._strict = strict
        self._reread = reread
        self._known = known
        self._parts = SharedParts()
        self._loaded = Loaded()
        self._names: set[str] = set()
        # Each with the place of its rule or workflow. `_report` finds the lines that are missing.
        self._mistakes: list[tuple[DocumentPath, Mistake]] = []
        self._lines: dict[DocumentPath, int] = {}
        self._flaws: dict[DocumentPath, list[Flaw]] = {}
        self._unreported: set[Flaw] = set()

    def run(self, documents: Documents) -> Loaded:
        self._lines = documents.lines
        self._unreported = set(documents.flaws)
        for flaw in documents.flaws:
            for length in range(1, min(len(flaw.place), TOP_LEVEL_DEPTH) + 1):
                self._flaws.setdefault(flaw.place[:length], []).append(flaw)
        for index, document in enumerate(documents.values):
            self._document((index,), document)
        for flaw in documents.flaws:
            if flaw in self._unreported:
                self._report_flaws(flaw.place[:1], None, [flaw])
        if self._mistakes:
            self._report()
        return self._loaded

    def _document(self, place: DocumentPath, document: Json) -> None:
        if isinstance(document, dict) and not document.keys().isdisjoint(RuleFile.model_fields):
            self._sections(place, document)
        elif isinstance(document, list):
            self._rules(place, document)
        elif document is not None:
            self._rule(place, document)

    def _sections(self, place: DocumentPath, sections: dict[str, Json]) -> None:
        for key, value in sections.items():
            inner = (*place, key)
            if key == "rules" and isinstance(value, list):
                self._rules(inner, value)
            elif key == "workflows" and isinstance(value, dict):
                for name, workflow in value.items():
                    self._workflow((*inner, name), name, workflow)
            elif problem := _section_problem(key, value):
                self._fail(place, None, [((key,), problem)])

    def _rules(self, place: DocumentPath, documents: list[Json]) -> None:
        for index, document in enumerate(documents):
            self._rule((*place, index), document)

    def _rule(self, place: DocumentPath, document: Json) -> None:
        if not isinstance(document, dict) and place in self._flaws:
            self._report_flaws(place, None, self._flaws[place])
            return
        if not isinstance(document, dict):
            message = (
                f"a rule is a mapping with a name, a source, and actions or a goal, not {shown(document)}"
            )
            self._fail(place, None, [((), message)])
            return
        if "$schema" in document:
            document = {key: value for key, value in document.items() if key != "$schema"}
        name = as_text(document.get("name"))
        name = name if isinstance(name, str) else None
        before = self._known.get(name or "")
        if before and place not in self._flaws and identical(before.document, document):
            rule, document = before.rule, before.document
        elif validated := self._validate(Rule, self._parts.validate, place, name, document):
            rule, document = validated
        else:
            return
        if self._strict and (ignored := list(ignored_keys(rule, confined=False))):
            self._fail(place, name, ignored)
        elif rule.name in self._names:
            message = f'another rule in this file is named "{rule.name}"; rename one of them'
            self._add_mistake(place, name, ("name",), message)
        else:
            self._names.add(rule.name)
            self._loaded.rules.append(LoadedRule(rule, document, self._lines.get(place)))

    def _workflow(self, place: DocumentPath, name: str, document: Json) -> None:
        if problem := _name_problem(name):
            self._fail(place, name, [((), problem)])
        elif name in self._loaded.workflows:
            message = f'another workflow in this file is named "{name}"; rename one of them'
            self._add_mistake(place, name, (), message)
        elif workflow := self._validate(Workflow, Workflow.model_validate, place, name, document):
            self._loaded.workflows[name] = LoadedWorkflow(workflow, document, self._lines.get(place))

    def _validate(
        self, model: Model, build: Callable[[Json], T], place: DocumentPath, name: str | None, document: Json
    ) -> T | None:
        if flaws := self._flaws.get(place):
            self._report_flaws(place, name, flaws)
            return None
        try:
            return build(document)
        except ValidationError as error:
            self._fail(place, name, explain(error, model, document))
        except Exception as error:  # a plugin's validator must not take other rules with it
            self._fail(place, name, [((), f"checking this failed with {type(error).__name__}: {error}")])
        return None

    def _report_flaws(self, place: DocumentPath, name: str | None, flaws: list[Flaw]) -> None:
        self._unreported.difference_update(flaws)
        for flaw in flaws:
            path, message = flaw.place[len(place) :], flaw.message
            if path == ("name",) and message == duplicate_key("name"):
                message += ', or start each rule with "- name:" to make a list'
            self._add_mistake(place, name, path, message, line=flaw.line)
        self._mark_broken(name)

    def _fail(self, place: DocumentPath, name: str | None, problems: list[tuple[DocumentPath, str]]) -> None:
        for path, message in problems:
            self._add_mistake(place, name, path, message)
        self._mark_broken(name)

    def _add_mistake(
        self,
        place: DocumentPath,
        name: str | None,
        path: DocumentPath,
        message: str,
        *,
        line: int | None = None,
    ) -> None:
        self._mistakes.append((place, Mistake(self._file, line, path, message, name)))

    def _mark_broken(self, name: str | None) -> None:
        if name is not None:
            self._loaded.broken.add(name)
        if name is None or _name_problem(name):
            self._loaded.nameless = True

    def _report(self) -> None:
        # A second reading finds the lines, of the broken parts only. A valid file is thus read only once.
        reported = self._mistakes[:_MAX_MISTAKES]
        wanted = {part for part, mistake in reported if not mistake.line}
        lines = self._reread(wanted).lines if wanted else {}
        for part, mistake in reported:
            place = (*part, *mistake.path)
            nearest = (lines.get(place[:length]) for length in range(len(place), 0, -1))
            line = mistake.line or next(filter(None, nearest), None)
            self._loaded.problems.append(replace(mistake, line=line))
        self._loaded.problems.sort(key=lambda mistake: mistake.line or 0)
        if more := len(self._mistakes) - len(reported):
            self._loaded.problems.append(Mistake(self._file, None, (), f"{more} more mistakes are not shown"))


def _section_problem(key: str, value: Json) -> str | None:
    if key == "$schema" or key.startswith("x-") or (key in RuleFile.model_fields and value is None):
        return None
    if key == "rules":
        return f'"rules" must be a list, not {shown(value)}; start each rule with "- name: ..."'
    if key == "workflows":
        return f'"workflows" must map each name to its list of actions, not be {shown(value)}'
    if key in Rule.model_fields:
        return f'"{key}" cannot stand beside "rules" or "workflows"; move the rule into the "rules" list'
    if key == "version":
        return 'unknown key "version"; remove it, or convert a file of dsh-reactor with `reactor import`'
    return f"unknown key {shown(key)}{did_you_mean(key, RuleFile.model_fields)}"


def _name_problem(name: str) -> str | None:
    try:
        check_name(name)
    except InvalidInput as error:
        return str(error)
    return None
