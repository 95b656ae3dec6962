"""Which folders a rule closes, and what the search takes from one that has opened again."""

import os
import time
from unittest.mock import Mock

import pytest

from executor.spec.request import Plan
from reactor.permissions.direct_writes import folder_written_by_source, folders_written_by_runs
from reactor.permissions.writable_folders import AgentWritableFolders
from reactor.rules.definition import Definition, Origin, Provenance
from reactor.rules.from_files import ServedFiles, read_served
from reactor.rules.schema import Rule, Workflow
from reactor.store.state import StateStore
from reactor_core.limits import Limits
from tests.support.daemon import eventually

SHELL, PROMPT = {"kind": "shell", "run": "make"}, {"kind": "prompt", "text": "x"}
LOG, CHECK = {"kind": "log", "text": "x"}, {"kind": "command", "run": "make"}
IN_PLACE = {"path": ".", "in_place": True}


def rule(**keys):
    return Rule.model_validate({"name": "a", "source": {"kind": "webhook"}, **keys})


@pytest.mark.parametrize(
    ("confined", "keys", "written"),
    [
        (False, {"goal": "x", "workspace": "."}, []),
        (False, {"actions": [SHELL, PROMPT]}, []),
        (False, {"goal": "x", "workspace": IN_PLACE}, ["."]),
        (False, {"actions": [SHELL], "workspace": IN_PLACE}, []),
        (False, {"goal": "x", "agent": {"write": ["out"]}}, ["out"]),
        (False, {"actions": [SHELL], "workspace": {"repo": "r"}, "agent": {"write": ["out"]}}, ["out"]),
        (True, {"goal": "x", "setup": [SHELL], "verify": [CHECK], "on_failure": [SHELL]}, []),
        (True, {"actions": [LOG, PROMPT, SHELL], "verify": [CHECK], "on_success": [SHELL]}, []),
        (True, {"actions": [LOG]}, []),
        (True, {"actions": [SHELL, PROMPT]}, ["."]),
        (True, {"actions": [LOG], "verify": [CHECK]}, ["."]),
        (True, {"actions": [PROMPT], "on_failure": [SHELL]}, ["."]),
        (True, {"actions": [PROMPT | {"session": "dsh:chat"}, SHELL]}, ["."]),
        (True, {"actions": [{"kind": "workflow", "name": "build"}, PROMPT]}, ["."]),
    ],
)
def test_only_work_outside_a_copy_closes_a_folder(tmp_path, confined, keys, written):
    workflows = {"build": Workflow.model_validate([SHELL]).actions}
    plan = Plan("a", rule(**keys), tmp_path, tmp_path, workflows, confined=confined)
    starts_agent = "goal" in keys or PROMPT in keys["actions"]
    assert folders_written_by_runs(plan, starts_agent=starts_agent) == {tmp_path / each for each in written}


@pytest.mark.parametrize(
    ("confined", "source", "closes"),
    [
        (True, {"kind": "command", "run": "date", "every": "1m"}, True),
        (False, {"kind": "command", "run": "date", "every": "1m"}, False),
        (True, {"kind": "file-watch", "path": "a"}, False),
        (True, {"kind": "webhook"}, False),
    ],
)
def test_of_sources_only_an_agents_command_closes_a_folder(tmp_path, confined, source, closes):
    provenance = Provenance(Origin.AGENT, tmp_path, confined=confined)
    definition = Definition(rule(source=source, goal="x"), {}, provenance)
    assert folder_written_by_source(definition) == (tmp_path if closes else None)


class Served:
    """A served folder with the owner's rule `own`. The rule `job` has closed `project`, which is inside."""

    def __init__(self, top):
        self.top, self.project = top, top / "rules/project"
        (top / "home").mkdir()
        self.write(self.project / "own.yaml")
        self.folders = AgentWritableFolders(StateStore(Mock()), [top / "rules"], top / "home")
        self.latest = ServedFiles()
        self.read()
        self.close()

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{{name: {path.stem}, source: {{kind: webhook}}, goal: x}}")
        return path

    def close(self):
        self.folders.close("job", [self.project], self.latest.rule_files())

    def reopen(self):
        self.folders.release("job", ())
        self.folders.reopen_unwritten()

    def read(self):
        """The names of the rules, and of the files that have a mistake."""
        self.latest = read_served([self.top / "rules"], Limits(), self.latest, self.folders.excluded)
        self.folders.forget_reopened(self.latest.cleared)
        return sorted(self.latest.rules), [each.file.rpartition("/")[2] for each in self.latest.mistakes]

    def accept(self, path, expected):
        """The file system's clock may not have moved since the folder opened."""
        eventually(lambda: os.utime(path, follow_symlinks=False) or self.read() == expected, self.read, 5)


@pytest.fixture
def served(tmp_path):
    return Served(tmp_path.resolve())


def test_a_planted_file_waits_for_a_touch_and_nothing_else_accepts_it(served):
    planted = served.write(served.project / "deep/planted.yaml")
    os.utime(planted, (time.time() + 3600,) * 2)
    (served.project / "data.json").write_text("{}")
    assert served.read() == (["own"], [])
    served.reopen()
    planted.chmod(0o600)
    planted = planted.parent.rename(served.project / "moved") / planted.name
    assert served.read() == served.read() == (["own"], ["planted.yaml"])
    served.close()
    served.reopen()
    assert served.read() == (["own"], ["planted.yaml"])
    served.accept(planted, (["own", "planted"], []))


def test_a_folder_with_nothing_left_to_accept_is_like_any_other(served):
    old = served.write(served.top / "old.yaml")
    (served.project / "data.json").write_text("{}")
    served.reopen()
    served.read()
    old.rename(served.project / old.name)
    assert served.read() == (["old", "own"], [])


def test_a_planted_symlink_leads_nowhere_until_it_is_accepted(served):
    link = served.project / "link"
    link.symlink_to(served.top / "downloads")
    served.reopen()
    assert served.read() == (["own"], [])
    served.write(served.top / "downloads/found.yaml")
    assert served.read() == (["own"], ["link"])
    served.accept(link, (["found", "own"], []))


def test_the_owners_symlink_is_not_followed_through_one_of_the_agents(served):
    served.write(served.top / "downloads/found.yaml")
    (served.top / "rules/owners").symlink_to("project/.turned")
    (served.project / ".turned").symlink_to(served.top / "downloads")
    assert served.read() == (["own"], [])
    served.reopen()
    assert served.read() == served.read() == (["own"], ["owners"])
    assert str(served.project / ".turned") in served.latest.mistakes[0].message


def test_a_folder_stays_closed_while_another_rule_writes_it(served):
    served.folders.close("other", [served.project], ())
    served.reopen()
    assert served.project in served.folders.excluded.closed
