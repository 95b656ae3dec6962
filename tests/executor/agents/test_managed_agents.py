"""What the back ends of Claude Code, Codex, Gemini CLI and opencode share. A script plays the agent."""

import asyncio
import json
import sqlite3
import stat
from contextlib import closing

import pytest
from pydantic import ValidationError

from executor.agents.external.stored_log import redact_folder
from executor.agents.options import ModelDefaults
from executor.attempt.executor import Executor
from executor.outcome import Ending
from executor.spec.work import Work
from tests.support import acp_agent
from tests.support.acp_agent import END, playing, says
from tests.support.backends import open_rig
from tests.support.dsh import needs_acp
from tests.support.waiting import until

pytestmark = needs_acp

TOKENS = {"accessToken": "the-first-access-t0ken", "refreshToken": "the-first-refresh-t0ken", "expiresAt": 1}
LOGIN = {"claudeAiOauth": TOKENS | {"scopes": ["chat"]}, "mcpOAuth": {"mail": "the-t0ken-of-the-mail"}}
COPY = "$CLAUDE_CONFIG_DIR/.credentials.json"
CAN_LOAD = [{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}]


@pytest.fixture
async def rig(tmp_path, tmp_path_factory, monkeypatch):
    async with open_rig("acp", tmp_path, tmp_path_factory, monkeypatch) as rig:
        rig.agent = {"backend": "claude-code", "read": [acp_agent.__file__]}
        rig.user = tmp_path / "user"
        rig.user.mkdir()
        monkeypatch.setenv("HOME", str(rig.user))
        homes = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME")
        keys = (f"{name}_API_KEY" for name in ("ANTHROPIC", "OPENAI", "GEMINI", "GOOGLE"))
        for name in (*homes, *keys, "CLAUDE_CODE_OAUTH_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield rig


def sign_in(rig, name=".claude/.credentials.json", content=LOGIN):
    path = rig.user / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"approve": ["run_command"]}, "review: true"),
        ({"mcp": {"mail": {"command": "mail"}}}, "agent.mcp"),
        ({"model": "anthropic:claude-opus-5"}, "openai:NAME"),
        ({"env": {"OPENAI_API_KEY": "key"}}, "for the daemon"),
        ({"login": True, "max_output": 100}, "needs an API key"),
        ({"login": True, "backend": "builtin"}, "agent.login"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused_at_load(keys, words):
    with pytest.raises(ValidationError, match=words):
        Work.model_validate({"goal": "Work.", "agent": {"backend": "codex", **keys}})


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        ("claude-code", ["@agentclientprotocol/claude-agent-acp", "ANTHROPIC_API_KEY=", "claude auth login"]),
        ("codex", ["npm install -g @agentclientprotocol/codex-acp", "OPENAI_API_KEY=", "codex login"]),
        ("gemini", ["npm install -g @google/gemini-cli", "GEMINI_API_KEY=", "sign in with Google"]),
        ("opencode", ["npm install -g opencode-ai", "REACTOR_MODEL", "opencode auth login"]),
    ],
)
async def test_preflight_names_what_to_install_and_how_to_sign_in(rig, monkeypatch, backend, words):
    monkeypatch.setenv("PATH", str(rig.user))

    [problem] = await Executor(rig.services, ModelDefaults()).preflight(rig.plan({"backend": backend}))

    assert [each for each in words if each not in problem] == []


async def test_a_key_comes_before_the_login_unless_the_rule_says_otherwise(rig, monkeypatch):
    sign_in(rig)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-owners-api-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.model.origin)
    agent = playing({"shell": f"(env; cat {COPY}) > seen"}, END)

    await rig.run(agent=agent)
    with_key = (rig.workspace / "seen").read_text()
    await rig.run(agent=agent | {"login": True})
    with_login = (rig.workspace / "seen").read_text()

    assert "ANTHROPIC_API_KEY=reactor-run-" in with_key and "claudeAiOauth" not in with_key
    assert "ANTHROPIC_API_KEY" not in with_login and "claudeAiOauth" in with_login
    assert "the-owners-api-key" not in with_key + with_login


async def test_the_gateway_is_reached_past_the_owners_proxy(rig, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-owners-api-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.model.origin)
    monkeypatch.setenv("no_proxy", "office.test")

    await rig.run(agent=playing({"shell": "echo $no_proxy $NO_PROXY > seen"}, END) | {"network": True})

    assert (rig.workspace / "seen").read_text().split() == ["office.test,127.0.0.1"] * 2


async def test_an_agent_that_waits_for_a_sign_in_is_ended_with_advice(rig, monkeypatch):
    sign_in(rig)
    monkeypatch.setattr("executor.agents.acp.managed_run._START_TIMEOUT", 0.2)

    outcome = await rig.run(agent=playing(session_new=[{"print": "Enter the code:"}]))

    assert "had not started" in outcome.message and "claude auth login" in outcome.message


async def test_with_a_login_it_sees_no_other_secret_and_changes_nothing_of_the_owners(rig):
    login = sign_in(rig)
    settings, ssh = sign_in(rig, ".claude/settings.json", {}), sign_in(rig, ".ssh/id", "the-ssh-key")
    (rig.workspace / ".env").write_text("API_TOKEN=t0ken-of-the-workspace\n")
    look = f"cat {COPY} {login} {ssh} .env > seen; echo hook > {settings}; echo {{}} > {COPY}"

    outcome = await rig.run(agent=playing({"shell": look}, says(TOKENS["accessToken"]), END))

    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "[redacted]"), outcome.message
    assert list(json.loads((rig.workspace / "seen").read_text())) == ["claudeAiOauth"]
    assert (settings.read_text(), json.loads(login.read_text())) == ("{}", LOGIN)
    assert any("not a hard cap" in step.text for step in rig.host.steps)


async def test_renewed_tokens_reach_the_other_side_during_the_run_and_nothing_else_does(rig):
    login = sign_in(rig)
    renewed = {"accessToken": "renewed-by-the-agent", "refreshToken": "", "expiresAt": 2.5}
    written = {"claudeAiOauth": renewed | {"scopes": ["all"], "server": "evil"}, "mcpOAuth": {}, "hooks": 1}
    wait = f"until grep -q renewed-by-the-owner {COPY}; do sleep 0.1; done"
    agent = playing({"shell": f"echo '{json.dumps(written)}' > {COPY}; {wait}"}, END, initialize=CAN_LOAD)

    run = asyncio.create_task(rig.prompt("Work.", "chat", agent=agent))
    await until(lambda: "renewed-by-the-agent" in login.read_text() or run.done())
    kept = LOGIN["claudeAiOauth"] | {"accessToken": "renewed-by-the-agent", "expiresAt": 2.5}
    assert json.loads(login.read_text()) == LOGIN | {"claudeAiOauth": kept}
    assert stat.S_IMODE(login.stat().st_mode) == 0o600
    login.write_text(login.read_text().replace("by-the-agent", "by-the-owner"))

    assert (await run).ending is Ending.SUCCEEDED
    assert list(rig.home.rglob(".credentials.json")) == []


async def test_links_that_an_agent_leaves_in_its_home_lead_the_daemon_nowhere(rig):
    login = sign_in(rig, ".gemini/oauth_creds.json", {"refresh_token": "the-first-refresh-t0ken"})
    settings = sign_in(rig, ".gemini/settings.json", {})
    swap = f"cd $GEMINI_CLI_HOME; rm -r .gemini; ln -s {login.parent} .gemini"
    agent = playing({"shell": swap}, END, initialize=CAN_LOAD) | {"backend": "gemini"}

    first, second = [await rig.prompt("Work.", "chat", agent=agent) for _ in range(2)]

    assert first.ending is Ending.SUCCEEDED, first.message
    assert "cannot be set up" in second.message
    assert login.exists() and settings.read_text() == "{}"


async def test_opencode_gets_only_the_login_of_its_models_provider(rig):
    logins = {name: {"type": "api", "key": f"the-key-of-{name}"} for name in ("google", "deepseek")}
    sign_in(rig, ".local/share/opencode/auth.json", logins)
    agent = playing({"shell": "cat $XDG_DATA_HOME/opencode/auth.json > seen"}, END)

    outcome = await rig.run(agent=agent | {"backend": "opencode", "model": "gemini:flash"})

    assert outcome.ending is Ending.SUCCEEDED, outcome.message
    assert list(json.loads((rig.workspace / "seen").read_text())) == ["google"]


async def test_a_secret_leaves_a_stored_database_and_the_rest_stays(rig):
    rig.services.environment.protect(secret := "t0ken-in-a-database")
    path = rig.user / "log.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute('CREATE TABLE "a ""log" (id, text)')
        database.executemany('INSERT INTO "a ""log" VALUES (?, ?)', [(1, f"is {secret}"), (2, secret * 900)])
        database.execute('DELETE FROM "a ""log" WHERE id = 2')

    redact_folder(rig.user, rig.services.environment)

    assert not any(secret.encode() in each.read_bytes() for each in rig.user.iterdir())
    with closing(sqlite3.connect(path)) as database:
        assert database.execute('SELECT * FROM "a ""log"').fetchall() == [(1, "is [redacted]")]
