import json

import pytest

from reactor.rules.loading.loader import load_text
from reactor_core.limits import Limits
from tests.support.daemon import eventually


def test_list_and_status_show_mistakes_and_failing_sources(served):
    eventually(lambda: served.api("GET", "status")["failing_sources"])
    listed = served.cli("list")
    assert ["down", "failing"] in [line.split()[:2] for line in listed.stdout.splitlines()]
    for done in (listed, served.cli("status")):
        assert done.returncode == 0
        assert 'unknown op "equals"' in done.stderr and "down: its source is failing" in done.stderr
    assert "exited with 7" in served.ok("status", "down")


def test_the_status_of_a_rule_that_did_not_load_is_its_mistake(served):
    done = served.cli("status", "typo")
    assert done.returncode == 1
    assert 'did you mean "eq"' in done.stderr


def test_list_narrows_by_text_and_limit(served):
    assert [rule["name"] for rule in served.json("list", "NARROW terminal")] == ["quiet"]
    assert len(served.json("list", "-n", "2")) == 2


def test_status_gives_a_definition_that_loads_again(served):
    (loaded,) = load_text(served.ok("status", "quiet", "--yaml"), "a.yaml", Limits()).rules
    assert loaded.document == served.json("status", "quiet")["definition"]


def test_a_defined_rule_works_in_its_files_folder_until_it_is_removed(served, tmp_path):
    rule = "name: 在哪里\r\nsource: {kind: webhook}\r\nactions: [{kind: shell, run: pwd}]\r\n"
    (tmp_path / "rule.yaml").write_text(rule, encoding="utf-8-sig")
    assert "Defined 在哪里: active" in served.ok("define", tmp_path / "rule.yaml")
    assert served.json("run", "在哪里", "--wait")["summary"] == str(tmp_path.resolve())
    assert "Paused" in served.ok("pause", "在哪里")
    assert [rule["name"] for rule in served.json("list", "--state", "paused")] == ["在哪里"]
    assert "is active" in served.ok("resume", "在哪里")
    assert "Removed" in served.ok("remove", "在哪里")
    assert served.cli("status", "在哪里").returncode == 1
    assert len(served.json("history", "在哪里")) == 1


def test_define_reports_each_mistake_with_its_line(served):
    done = served.cli("define", "-", "--json", input="name: a\nsorce: {kind: webhook}\n")
    assert done.returncode == 1
    assert ("stdin", 2) in [(each["file"], each["line"]) for each in json.loads(done.stderr)["mistakes"]]


def test_a_file_past_the_daemons_limit_gets_the_daemons_refusal(served):
    done = served.cli("define", "-", input="#" * 30_000_000)
    assert done.returncode == 1
    assert "limits.body_size" in done.stderr


def test_a_rule_from_a_file_is_not_removed(served):
    done = served.cli("remove", "echo")
    assert done.returncode == 1
    assert "rules.yaml" in done.stderr


def test_the_advice_of_an_empty_daemon_works(daemon):
    daemon.start()
    listed, history = daemon.cli("list"), daemon.cli("history")
    assert listed.stdout == history.stdout == ""
    assert "reactor run" in history.stderr
    assert daemon.cli("define", "-", input=listed.stderr.partition("\n")[2]).returncode == 0


def test_the_schema_needs_no_daemon(daemon):
    assert "goal" in json.loads(daemon.cli("schema").stdout)["$defs"]["Rule"]["properties"]


def test_import_writes_a_private_file_names_what_it_left_and_never_overwrites(daemon):
    done = daemon.cli("import", input="30 2 * * * /opt/backup.sh\n@reboot start-all\n")
    written = daemon.work / "crontab.yaml"
    text = written.read_text()
    assert [each.rule.name for each in load_text(text, "a.yaml", Limits()).rules] == ["backup"]
    assert written.stat().st_mode & 0o077 == 0
    assert "@reboot" in done.stderr
    again = daemon.cli("import", input="@daily other\n")
    assert (again.returncode, written.read_text()) == (1, text)
    assert "--output" in again.stderr


def test_import_knows_dsh_reactors_file_by_its_content(daemon):
    source = {"kind": "command", "target": "date", "intervalMs": 60000}
    rule = {"name": "Clock", "source": source, "actions": [{"kind": "shell", "target": "true"}]}
    (daemon.work / "saved").write_text(json.dumps({"version": 1, "rules": [rule]}), encoding="utf-16")
    done = daemon.cli("import", "saved", "-o", "new", "--json")
    assert json.loads(done.stdout)["rules"] == ["clock"], done.stderr
    assert (daemon.work / "new/dsh-reactor.yaml").exists()


@pytest.mark.parametrize("text", ["", "not a crontab\n"])
def test_import_writes_nothing_when_it_finds_no_job(daemon, text):
    done = daemon.cli("import", input=text)
    assert (done.returncode, list(daemon.work.iterdir())) == (1, [])
    assert "nothing to import" in done.stderr
