"""Plugin packages, really installed, in the real daemon."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.daemon import ROOT, eventually

EXAMPLE = ROOT / "examples/plugin"
FAULTY_PROJECT = """
[project]
name = "faulty"
version = "1"
[project.entry-points."reactor.sources"]
crashing = "faulty:Crashing"
[project.entry-points."reactor.operators"]
dividing = "faulty:dividing"
[project.entry-points."reactor.actions"]
exiting = "faulty:Exiting"
unimportable = "faulty.unimportable:Thing"
quitting = "faulty.quitting:Thing"
mistaken = "faulty:dividing"
[project.entry-points."reactor.checks"]
raising = "faulty:Raising"
"""
FAULTY_CODE = """
import sys
from reactor import Action, Check, Source

class Crashing(Source):
    async def run(self, feed):
        sys.exit("the source gave up")

class Exiting(Action):
    async def run(self, context):
        sys.exit("the action gave up")

class Raising(Check):
    async def run(self, context, before):
        raise KeyError("the check gave up")

def dividing(actual, expected):
    return actual / 0
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not (uv := shutil.which("uv")):
        pytest.skip("uv is needed to install the plugins")
    faulty, site = tmp_path_factory.mktemp("faulty"), tmp_path_factory.mktemp("site")
    (package := faulty / "src/faulty").mkdir(parents=True)
    (package / "__init__.py").write_text(FAULTY_CODE)
    (package / "unimportable.py").write_text("import a_library_that_is_missing")
    (package / "quitting.py").write_text("raise SystemExit('set it up first')")
    build = (EXAMPLE / "pyproject.toml").read_text().partition("[build-system]")[1:]
    (faulty / "pyproject.toml").write_text("".join([FAULTY_PROJECT, *build]))
    options = ["--quiet", "--no-deps", "--no-cache", "--python", sys.executable, "--target", site]
    subprocess.run([uv, "pip", "install", *options, EXAMPLE, faulty], check=True)
    return {"PYTHONPATH": f"{ROOT}{os.pathsep}{site}"}


def test_the_example_plugin_reads_decides_acts_and_checks_across_a_kill(daemon, installed):
    def publish(*versions):
        with closing(sqlite3.connect(daemon.rules / "releases.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS inbox (id INTEGER PRIMARY KEY, name, version)")
            database.executemany("INSERT INTO inbox VALUES (NULL, 'widget', ?)", zip(versions))

    shutil.copy(EXAMPLE / "releases.yaml", daemon.rules)
    publish("1.2", "nightly", "1.10")
    daemon.start(env=installed)
    (run,) = daemon.wait_runs("releases", 1, "succeeded")
    assert any("releases.txt grew by 12 bytes" in step["text"] for step in daemon.run(run["id"])["trace"])
    daemon.kill()
    publish("2.0")
    daemon.start().wait_runs("releases", 2, "succeeded")
    assert (daemon.rules / "releases.txt").read_text() == "widget 1.10\nwidget 2.0\n"


def test_a_plugin_that_fails_on_import_or_at_work_stops_only_its_own_rules(daemon, installed):
    def rule(name, action="log", **keys):
        actions = [{"kind": "log", "text": "done"} if action == "log" else {"kind": action}]
        return {"name": name, "source": {"kind": "webhook", "path": "all"}, "actions": actions, **keys}

    rules = [
        *(rule(name, name) for name in ("unimportable", "quitting", "mistaken", "exiting")),
        rule("crashing", source={"kind": "crashing"}),
        rule("dividing", conditions=[{"field": "$.n", "op": "dividing"}]),
        rule("raising", verify=[{"kind": "raising"}]),
        rule("sound"),
    ]
    daemon.start(rules, env=installed)
    status = eventually(lambda: (found := daemon.api("GET", "status"))["failing_sources"] and found)
    assert "the source gave up" in status["failing_sources"][0]["error"]
    mistakes = {each["rule"]: each["message"] for each in status["mistakes"]}
    assert "a_library_that_is_missing" in mistakes.pop("unimportable")
    assert "set it up first" in mistakes.pop("quitting")
    assert "faulty:dividing" in mistakes.pop("mistaken")
    assert not mistakes

    runs = {run["rule"]: run for run in map(daemon.wait, daemon.hook("all", {"n": 1}).json["runs"])}
    assert runs.pop("sound")["status"] == "succeeded"
    assert {name: (run["failure"], "gave up" in run["message"]) for name, run in runs.items()} == {
        "exiting": ("repairable", True),
        "raising": ("repairable", True),
    }
    schema = daemon.cli("schema")
    assert '"const": "append"' in json.dumps(json.loads(schema.stdout)), schema.stderr
