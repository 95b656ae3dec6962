"""Plugin packages, really installed, in the real daemon."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from tests.support.daemon import ROOT, eventually

EXAMPLE = ROOT / "examples/plugin"
FAULTY_PROJECT = """
[project]
name = "faulty"
version = "1"
[project.entry-points."reactor.sources"]
crashing = "faulty:Crashing"
mailbox = "faulty.mailbox:Mailbox"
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
MAILBOX_CODE = """
import asyncio, json
from pydantic import SecretStr
from reactor import Reading, Source

class Mailbox(Source):
    # Each line of the file is a batch of [id, text] pairs, which is emitted with no await.
    password: str = ""
    logins: list[dict[str, SecretStr]] = []
    layout: str = ""

    async def run(self, feed):
        logins = [login["token"].get_secret_value() for login in self.logins]
        (feed.base / "seen.txt").write_text(json.dumps([self.password, logins, self.layout]))
        while True:
            batches = (feed.base / "mail.txt").read_text().split("\\n")[:-1]
            while (done := feed.state.get(f"done {self.password}", 0)) < len(batches):
                feed.remember(f"done {self.password}", done + 1)
                feed.remember("login", self.password)
                for id, text in json.loads(batches[done]):
                    payload = {"text": text + self.password}
                    feed.emit(Reading(payload, {"login": self.password}, self.password, delivery_id=id))
                await asyncio.sleep(0)
            await asyncio.sleep(0.02)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not (uv := shutil.which("uv")):
        pytest.skip("uv is needed to install the plugins")
    faulty, site = tmp_path_factory.mktemp("faulty"), tmp_path_factory.mktemp("site")
    (package := faulty / "src/faulty").mkdir(parents=True)
    (package / "__init__.py").write_text(FAULTY_CODE)
    (package / "mailbox.py").write_text(MAILBOX_CODE)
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


def mailbox_rule(name="mail", **keys):
    actions = [{"kind": "log", "text": "{{ payload.text }}"}]
    return {"name": name, "source": {"kind": "mailbox", **keys}, "actions": actions}


def post(daemon, *batches):
    with (daemon.rules / "mail.txt").open("a") as file:
        file.write("".join(f"{json.dumps(batch)}\n" for batch in batches))


def texts_up_to(daemon, last, rule="mail"):
    """Readings keep their order, so all earlier ones have been dealt with once `last` has run."""

    def texts():
        found = [run["summary"] for run in daemon.runs(rule)]
        return found if last in found else None

    return eventually(texts, lambda: f"{last}: {daemon.runs(rule)}\n{daemon.log[-3000:]}")


def test_a_plugins_repeated_delivery_starts_nothing_also_after_a_kill(daemon, installed):
    post(daemon, [["1", "a"], [None, "b"], ["1", "same batch"], ["2", "c"]], [["2", "next"], [None, "b"]])
    post(daemon, [[None, "d"]])
    daemon.start([mailbox_rule(), mailbox_rule("other")], env=installed)
    for rule in ("mail", "other"):
        assert texts_up_to(daemon, "d", rule) == ["a", "b", "c", "b", "d"]
    daemon.kill()
    post(daemon, [["1", "after the kill"], ["3", "e"]])
    assert texts_up_to(daemon.start(), "e") == ["a", "b", "c", "b", "d", "e"]


def test_a_plugins_delivery_id_is_new_again_after_its_time(daemon, installed):
    daemon.home.mkdir(exist_ok=True)
    (daemon.home / "config.yaml").write_text("limits: {delivery_id_time: 1ms}")
    post(daemon, [["1", "first"]])
    texts_up_to(daemon.start([mailbox_rule()], env=installed), "first")
    post(daemon, [["1", "again"]])
    assert texts_up_to(daemon, "again") == ["first", "again"]


def test_a_plugins_cursor_never_reaches_the_disk_without_its_event(daemon, installed):
    post(daemon)
    daemon.start([mailbox_rule()], env=installed)
    # One statement sees one commit.
    query = (
        "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM deliveries),"
        " coalesce((SELECT CAST(value AS INTEGER) FROM state WHERE key = 'done '), 0)"
    )
    address = f"{(daemon.home / 'reactor.db').as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        for count in range(1, 11):
            post(daemon, [[str(count), "text"]])
            deadline = time.monotonic() + 40
            while (counts := set(database.execute(query).fetchone())) != {count}:
                assert counts == {count - 1}
                assert time.monotonic() < deadline


def test_a_plugins_keys_get_env_values_that_are_never_stored(daemon, installed):
    def seen():
        with suppress(OSError, ValueError):
            return json.loads((daemon.rules / "seen.txt").read_text())

    post(daemon, [["1", "hello "]])
    keys = {"password": "{{ env.PW }}", "logins": [{"token": "t-{{ env.PW }}"}], "layout": "{{ .Name }}"}
    daemon.start([mailbox_rule(**keys)], env=installed)
    (failing,) = eventually(lambda: daemon.api("GET", "status")["failing_sources"])
    assert "env.PW is not set" in failing["error"]
    assert seen() is None

    for secret in ("first-secret", "second-secret"):
        (daemon.home / ".env").write_text(f"PW={secret}\n")
        eventually(lambda secret=secret: seen() == [secret, [f"t-{secret}"], "{{ .Name }}"])
    post(daemon, [[None, "bye "]])
    assert texts_up_to(daemon, "bye [redacted]") == ["hello [redacted]", "bye [redacted]"]
    assert daemon.api("GET", "status")["failing_sources"] == []
    daemon.kill()
    stored = b"".join(file.read_bytes() for file in daemon.home.glob("reactor.db*"))
    assert b"hello [redacted]" in stored
    assert not re.search(rb"first-secret|second-secret", stored + daemon.log.encode())
