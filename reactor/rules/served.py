"""The rules in served files and folders. A broken edit leaves the last good version in place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reactor.rules.definition import Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.loader import LoadedRule, LoadedWorkflow, Mistake, load_file, rule_files
from reactor_core.limits import Limits


@dataclass(frozen=True, slots=True, eq=False)
class _File:
    signature: object
    rules: dict[str, LoadedRule]
    workflows: dict[str, LoadedWorkflow]
    mistakes: list[Mistake]


@dataclass(frozen=True, slots=True)
class Served:
    """What the served paths held at one moment."""

    rules: dict[str, Definition] = field(default_factory=dict)
    workflows: dict[str, WorkflowDefinition] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    files: dict[Path, _File] = field(default_factory=dict)


def read_served(paths: Sequence[Path], limits: Limits, before: Served | None = None) -> Served:
    """Reads only the files that changed since `before`. It blocks, and is safe in a thread."""
    before, served = before or Served(), Served()
    for path in rule_files(paths):
        served.files[path] = _read(path, limits, path in paths, before.files.get(path))
    if served.files == before.files:
        return before
    for path, file in served.files.items():
        provenance = Provenance(Origin.FILE, path.parent, path)
        served.mistakes.extend(file.mistakes)
        for name, loaded in file.rules.items():
            # Of two rules with one name, the one that is live already keeps it.
            holder = before.rules.get(name)
            home = served.files.get(holder.provenance.file or path) if holder else None
            rival = holder if home and home is not file and name in home.rules else served.rules.get(name)
            if rival:
                served.mistakes.append(_taken(path, loaded.line, "rule", name, rival.provenance))
            else:
                served.rules[name] = Definition(loaded.rule, loaded.document, provenance, loaded.line)
        for name, flow in file.workflows.items():
            if other := served.workflows.get(name):
                served.mistakes.append(_taken(path, flow.line, "workflow", name, other.provenance))
            else:
                served.workflows[name] = WorkflowDefinition(flow.workflow, flow.document, provenance)
    return served


def _read(path: Path, limits: Limits, named: bool, before: _File | None) -> _File:
    try:
        status = path.stat()
        signature: object = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        signature = None
    if before and before.signature == signature:
        return before
    before = before or _File(None, {}, {}, [])
    loaded = load_file(path, limits, named or bool(before.rules), before.rules)
    if signature is None:
        return _File(None, {}, {}, loaded.problems)
    keeps_all = loaded.unreadable or loaded.nameless
    rules = {name: rule for name, rule in before.rules.items() if keeps_all or name in loaded.broken}
    workflows = {name: flow for name, flow in before.workflows.items() if keeps_all or name in loaded.broken}
    rules.update((each.rule.name, each) for each in loaded.rules)
    return _File(signature, rules, workflows | loaded.workflows, loaded.problems)


def _taken(path: Path, line: int | None, noun: str, name: str, holder: Provenance) -> Mistake:
    return Mistake(str(path), line, ("name",), f'{holder.file} has a {noun} "{name}" too; rename one', name)
