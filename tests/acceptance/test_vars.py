"""The `vars` setting, from `config.yaml` to sources, actions, goals, `test` and `check`."""

from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel

RULES = """
rules:
- name: poll
  source: {kind: http-poll, url: "{{ vars.site }}/{{ vars.stage }}", every: 1h}
  actions: [{kind: shell, run: "echo {{ vars.stage }} {{ vars.owners | join('+') }}"}]
- name: ask
  source: {kind: webhook, path: ask}
  goal: Look at {{ vars.stage }}.
- name: typo
  source: {kind: webhook, path: typo}
  actions: [{kind: log, text: "{{ vars.stag }}"}]
"""


def test_vars_are_the_owners_own_text_and_are_not_redacted(daemon):
    with HttpServer(Response(200, b"{}")) as site, ScriptedModel() as model:
        daemon.home.mkdir(exist_ok=True)
        (daemon.home / "config.yaml").write_text(
            f"vars: {{stage: production, owners: [ops, dev], site: '{site.url.rstrip('/')}'}}"
        )
        daemon.start(RULES, env=model.env)
        (polled,) = daemon.wait_runs("poll", 1)
        assert (polled["summary"], site.requests[0].path) == ("production ops+dev", "/production")
        assert daemon.wait(daemon.fire("ask"))["status"] == "succeeded"
        assert "Look at production." in model.requests[0].prompts[0]

    blocked = daemon.wait(daemon.fire("typo"))
    assert (blocked["status"], 'did you mean "stage"' in blocked["message"]) == ("blocked", True)
    checked = daemon.cli("check", daemon.rules)
    assert "vars.stag is not set" in checked.stdout + checked.stderr
    tried = daemon.cli("test", daemon.rules, "--rule", "ask", "--payload", "{}")
    assert "Look at production." in tried.stdout, tried.stderr
