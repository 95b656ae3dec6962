"""`reactor doctor`, with and without a daemon."""

import pytest

from tests.support.daemon import eventually
from tests.support.drafts import rule, save
from tests.support.model import ScriptedModel

NEEDY = rule(name="needy", requires={"programs": ["no-such-program"]})


def faults(done):
    return [
        f"{each['rule'] or each['topic']}: {each['text']}"
        for each in done.json["checks"]
        if each["status"] == "fault"
    ]


def test_a_fresh_machine_has_no_fault(command):
    done = command("doctor", save("a.json", [rule(), NEEDY | {"enabled": False}]), "--json")
    assert (done.code, faults(done)) == (0, [])
    assert {"daemon", "home", "disk", "database", "model", "sandbox"} <= {
        each["topic"] for each in done.json["checks"]
    }


@pytest.mark.parametrize(
    ("document", "fix"),
    [
        (NEEDY, "install it"),
        (rule(goal="Go.", agent={"sandbox": "off"}), "REACTOR_MODEL="),
        (
            rule(source={"kind": "webhook", "auth": {"kind": "github", "secret": "{{ env.UNSET_KEY }}"}}),
            "UNSET_KEY",
        ),
        (rule(risk="hihg"), "a.json:"),
    ],
)
def test_a_rule_that_cannot_run_is_a_fault_with_its_fix(command, document, fix):
    done = command("doctor", save("a.json", document))
    assert (done.code, "1 fault found" in done.out) == (1, True)
    assert any(line.startswith("✗") and fix in line for line in done.out.splitlines())


def test_a_damaged_database_a_missing_key_and_bad_settings_are_faults(command, daemon):
    daemon.home.mkdir(mode=0o700)
    (daemon.home / "reactor.db").write_bytes(b"not a database" * 100)
    (daemon.home / "config.yaml").write_text("model: deepseek:deepseek-flash")
    database, model = faults(command("doctor", "--json"))
    assert ("restore a backup" in database, "DEEPSEEK_API_KEY" in model) == (True, True)
    (daemon.home / "config.yaml").write_text("prot: 1")
    assert 'did you mean "port"' in faults(command("doctor", "--json"))[0]


def test_a_malformed_notify_address_is_one_fault_with_and_without_a_daemon(daemon, command):
    daemon.home.mkdir(mode=0o700)
    (daemon.home / "config.yaml").write_text('notify: ["{{ env.NOTIFY_URL }}"]')
    (fault,) = faults(command("doctor", "--json"))
    assert fault.startswith("notify: address 1 cannot be a template") and "REACTOR_NOTIFY" in fault
    daemon.start([rule()])
    eventually(lambda: daemon.logged("notify.invalid"))
    assert faults(command("doctor", "--json")) == [fault]


def test_a_daemon_is_examined_with_its_own_environment_and_spends_no_token(daemon, command):
    with ScriptedModel() as model:
        daemon.start([rule(goal="Go.", agent={"sandbox": "off"}), NEEDY], env=model.env)
        done = command("doctor", "--json")
        assert (done.code, [fault.partition(":")[0] for fault in faults(done)]) == (1, ["needy"])
        assert model.requests == []


def test_a_model_without_a_price_cannot_run_under_the_daemons_cost_budget(daemon, command):
    daemon.home.mkdir(mode=0o700)
    settings = "{model: home-made, model_url: 'http://127.0.0.1:9/v1', budget: {cost_per_day: 3}}"
    (daemon.home / "config.yaml").write_text(settings)
    rules = [
        rule(name="unpriced", goal="Go.", agent={"sandbox": "off"}),
        rule(name="priced", goal="Go.", agent={"sandbox": "off", "price": {"input": 1, "output": 2}}),
        rule(name="fixed"),
    ]
    (fault,) = faults(command("doctor", save("a.json", rules), "--json"))
    assert fault.startswith("unpriced: the daemon's budget.cost_per_day cannot be kept")
    daemon.start(rules)
    assert faults(command("doctor", "--json")) == [fault]
    assert "unpriced: it cannot run" in command("status").err


FOLLOWER = rule(name="follower", source={"kind": "run", "rule": "absent"})


def texts_about(done, name):
    return [each["text"] for each in done.json["checks"] if each["rule"] == name]


def test_a_rule_that_follows_a_missing_rule_is_found_with_and_without_a_daemon(daemon, command):
    (warning,) = texts_about(command("doctor", save("a.json", FOLLOWER), "--json"), "follower")
    assert 'the rule "absent" is not in these files' in warning
    daemon.start([FOLLOWER])
    (fault,) = faults(command("doctor", "--json"))
    assert fault.startswith('follower: it follows the rule "absent", which is not served')


def test_the_fix_for_a_missing_model_is_given_once_for_all_disabled_rules(command):
    rules = [rule(name=name, goal="Go.", agent={"sandbox": "off"}, enabled=False) for name in "ab"]
    done = command("doctor", save("a.json", rules), "--json")
    assert texts_about(done, "a") == texts_about(done, "b") == ["(disabled) no model is set"]
    assert sum("REACTOR_MODEL=" in each["text"] for each in done.json["checks"]) == 1


def test_a_review_needs_git(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    document = rule(goal="Go.", agent={"sandbox": "off"}, review=True)
    assert any(
        "a review needs a diff" in each
        for each in faults(command("doctor", save("a.json", document), "--json"))
    )
