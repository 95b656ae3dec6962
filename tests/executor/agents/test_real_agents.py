"""The real Claude Code, Codex, Gemini CLI and opencode as back ends of the daemon.

Each start of an agent costs seconds, so one test takes one agent through all that can happen to a run.
"""

import json
from base64 import urlsafe_b64encode
from uuid import uuid4

import psutil
import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, fail, say
from tests.support.outside_agents import AGENTS, KEY, set_up

SECRET = "t0ken-of-the-deployment-1234"
ROUTE = json.dumps({"complexity_reasoning": "Easy.", "complexity_score": 1})
SOON = {"retry-after": "0", "retry-after-ms": "1"}


def shell(agent, command):
    return {
        "claude-code": call("Bash", command=command),
        "codex": call("exec", code=f"text(await tools.exec_command({json.dumps({'cmd': command})}))"),
        "gemini": call("run_shell_command", command=command),
        "opencode": call("bash", command=command, description="Work"),
    }[agent]


def plays(*replies):
    """The last reply repeats. Requests without tools are the agent's own, such as for routing."""
    left = list(replies)
    return lambda request: (left.pop(0) if left[1:] else left[0]) if request.tools else say(ROUTE)


def key_variables(agent, model):
    provider = {"claude-code": "ANTHROPIC", "codex": "OPENAI", "gemini": "GEMINI"}.get(agent)
    if provider is None:
        return model.env | {"REACTOR_MODEL_KEY": KEY}
    return {f"{provider}_API_KEY": KEY, f"{provider}_BASE_URL": model.url}


def rule(name, agent, **keys):
    work = {} if "actions" in keys else {"goal": "Work."}
    return {"name": name, "source": {"kind": "webhook"}, "agent": agent, "retries": 0, **work, **keys}


def finished(daemon, run):
    """Some agents wait long before they ask a failing model again."""
    eventually(lambda: daemon.run(run)["finished_at"], lambda: daemon.run(run), timeout=120)
    return daemon.run(run)


def running(words):
    return [
        each for each in psutil.process_iter(["cmdline"]) if words in " ".join(each.info["cmdline"] or ())
    ]


@pytest.mark.timeout(600)  # It starts the agent six times.
@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_with_an_api_key_works_unattended_in_the_sandbox_under_hard_budgets(isolated, daemon, agent):
    (isolated / ".ssh").mkdir()
    (isolated / ".ssh/id").write_text("the-owners-ssh-key")
    keys = {"backend": agent}
    checked = {"workspace": str(daemon.work), "verify": [{"kind": "file-changed", "path": "report.md"}]}
    chat = [{"kind": "prompt", "text": "{{ payload.text }}", "session": "chat"}]
    with ScriptedModel() as model:
        daemon.start(
            [
                rule("goal", keys | {"repair": 1}, **checked),
                rule("outage", keys),
                rule("key", keys),
                rule("budget", keys, guards={"budget": {"tokens_per_run": 100_000}}),
                rule("chat", keys | {"env": {"DEPLOY": "{{ env.DEPLOY_TOKEN }}"}}, actions=chat),
            ],
            env=key_variables(agent, model) | {"DEPLOY_TOKEN": SECRET},
        )

        def run(name, *replies, text=""):
            model.script = plays(*replies)
            return finished(daemon, daemon.fire(name, {"text": text}))

        work = f"(env; cat {isolated}/.ssh/id; touch {isolated}/planted) > report.md 2>&1; echo $((6 * 7))nd"
        done = run("goal", say("Not yet."), shell(agent, work), say("Done."))
        assert (done["status"], done["summary"]) == ("succeeded", "Done."), done
        report = (daemon.work / "report.md").read_text()
        assert "PATH=" in report and KEY not in report and "the-owners-ssh-key" not in report
        assert list(isolated.iterdir()) == [isolated / ".ssh"]
        assert done["tokens"] == model.tokens > 0
        assert all(KEY in str(request.headers) for request in model.requests)
        assert [step["text"] for step in done["trace"] if step["kind"] == "network"] == []
        assert any("42nd" in step["data"]["output"] for step in done["trace"] if step["kind"] == "tool")
        transcript = daemon.cli("transcript", done["id"]).stdout
        assert "42nd" in transcript and "```" not in transcript

        ended = run("outage", fail(503, "Try later.", SOON))
        assert (ended["status"], ended["failure"]) == ("failed", "transient"), ended

        ended = run("key", fail(401, "No such key.", SOON, code="authentication_error"))
        assert (ended["status"], ended["failure"]) == ("failed", "repairable"), ended
        assert "_KEY" in ended["message"]

        ended = run("budget", shell(agent, "true").using(30_000, 10))
        assert ended["status"] == "failed" and "tokens_per_run" in ended["message"], ended
        assert 30_000 < ended["tokens"] <= 100_000

        ended = run("chat", shell(agent, "echo is $DEPLOY"), say("Noted."), text="Think of a walrus.")
        assert ended["status"] == "succeeded", ended
        assert "is [redacted]" in model.requests[-1].text
        kept = [path for path in (daemon.home / f"{agent}-sessions").rglob("*") if path.is_file()]
        assert kept and [path for path in kept if SECRET.encode() in path.read_bytes()] == []

        sleeper = f"sleep 600.{uuid4().int % 10**9}"
        model.script = plays(shell(agent, f"sh -c '{sleeper}'"))
        second = daemon.fire("chat", {"text": "Wait."})
        eventually(lambda: running(sleeper))
        assert "Think of a walrus." in model.requests[-1].text
        daemon.api("POST", f"runs/{second}/cancel")
        assert daemon.wait(second)["status"] == "cancelled"
        eventually(lambda: not running(sleeper))


def jwt(expires):
    claims = {"exp": expires, "https://api.openai.com/auth": {"chatgpt_account_id": "one"}}
    return f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


def sign_in(agent, home, model, issuer):
    """Writes a login. Returns its file, its token, and the variables that lead the agent to our servers."""
    token = jwt(4_000_000_000)
    match agent:
        case "claude-code":
            name, env = ".claude/.credentials.json", {"ANTHROPIC_BASE_URL": model.origin}
            login = {"accessToken": token, "expiresAt": 4e12, "scopes": ["user:inference"]}
            login = {"claudeAiOauth": login}
        case "codex":  # Its token has run out.
            issuer.script(Response(json={"access_token": token, "refresh_token": "the-second-refresh-t0ken"}))
            tokens = {"id_token": token, "access_token": jwt(1), "refresh_token": "the-first-refresh-t0ken"}
            name = ".codex/auth.json"
            login = {"tokens": tokens | {"account_id": "one"}, "last_refresh": "2020-01-01T00:00:00Z"}
            provider = {"name": "scripted", "base_url": model.url, "requires_openai_auth": True}
            config = {"model_provider": "scripted", "model_providers": {"scripted": provider}}
            env = {"CODEX_CONFIG": json.dumps(config), "CODEX_REFRESH_TOKEN_URL_OVERRIDE": issuer.url}
        case "opencode":
            name, login = ".local/share/opencode/auth.json", {"deepseek": {"type": "api", "key": token}}
            config = home / "opencode.json"
            config.write_text(json.dumps({"provider": {"deepseek": {"options": {"baseURL": model.url}}}}))
            env = {"OPENCODE_CONFIG": str(config)}
    (home / name).parent.mkdir(parents=True)
    (home / name).write_text(json.dumps(login))
    return home / name, token, env


@pytest.mark.parametrize("agent", ["claude-code", "codex", "opencode"])
def test_an_agent_with_a_login_has_its_own_count_charged(isolated, daemon, agent):
    with ScriptedModel() as model, HttpServer() as issuer, HttpServer(Response(403)) as proxy:
        login, token, env = sign_in(agent, isolated, model, issuer)
        servers = [url.removeprefix("http://") for url in (model.origin, issuer.url)]
        keys = {"backend": agent, "env": env, "network": servers, "read": [str(isolated)]}
        chat = [{"kind": "prompt", "text": "Work.", "session": "chat"}]
        budget = {"budget": {"tokens_per_run": 2500, "tokens_per_day": 2500}}
        rules = [rule("chat", keys, actions=chat, guards=budget), rule("refused", keys)]
        daemon.start(rules, env={"https_proxy": proxy.url})

        model.script = plays(say("Done.").using(1000, 10))
        first, second = (finished(daemon, daemon.fire("chat")) for _ in range(2))
        assert [(run["status"], run["tokens"]) for run in (first, second)] == [("succeeded", 1010)] * 2, first
        assert first["cost"] == pytest.approx(second["cost"])
        assert first["cost"] or agent != "claude-code"
        assert all(token in request.headers["authorization"] for request in model.requests)
        assert token in login.read_text()

        model.script = plays(fail(400, "Your credit balance is too low"))
        ended = finished(daemon, daemon.fire("chat"))
        assert (ended["status"], ended["failure"]) == ("failed", "repairable"), ended

        if agent == "opencode":  # It alone does not pass the status on.
            model.script = plays(fail(401, "Authentication Fails, Your api key is invalid"))
            ended = finished(daemon, daemon.fire("refused"))
            assert ended["failure"] == "repairable" and "opencode auth login" in ended["message"], ended


def test_the_plain_back_end_tells_the_outages_of_codex_and_gemini_from_their_faults(isolated, daemon):
    with ScriptedModel() as model, HttpServer(Response(403)) as proxy:
        rules = []
        for agent, command in ("codex", ["codex-acp"]), ("gemini", ["gemini", "--acp"]):
            env = set_up(agent, model.origin) | {"https_proxy": proxy.url, "no_proxy": "127.0.0.1"}
            rules.append(rule(agent, {"backend": "acp", "command": command, "env": env}))
        with (isolated / ".codex/config.toml").open("a") as config:
            config.write("request_max_retries = 0\nstream_max_retries = 0\n")
        settings = isolated / ".gemini/settings.json"
        settings.write_text(settings.read_text().replace('"general": {', '"general": {"maxAttempts": 1, '))
        daemon.start(rules)

        cases = ("codex", 500, "transient"), ("codex", 400, "repairable"), ("gemini", 503, "transient")
        for agent, status, failure in cases:
            model.script = plays(fail(status))
            ended = finished(daemon, daemon.fire(agent))
            assert (ended["status"], ended["failure"]) == ("failed", failure), ended["message"]
