"""Each real agent as an MCP client, set up exactly as `reactor connect` prints."""

import json
import subprocess

import psutil
import pytest

from reactor.home import Home
from tests.support.daemon import Daemon
from tests.support.model import ScriptedModel, call, say
from tests.support.outside_agents import AGENTS, KEY, set_up

RULE = {"name": "ping", "source": {"kind": "webhook"}, "goal": "Say hello."}
OWNERS_KEY = "sk-the-key-in-the-owners-file"
ROUTING = json.dumps({"complexity_reasoning": "It is short.", "complexity_score": 1})

COMMANDS = {
    "claude-code": "claude -p Watch. --allowedTools 'mcp__reactor__*'",
    "codex": "codex exec --skip-git-repo-check Watch.",
    "gemini": "gemini -p Watch. --approval-mode yolo",
    "opencode": "opencode run Watch.",
}
CALLS = {
    "claude-code": [
        call("ToolSearch", query="select:mcp__reactor__reactor_define", max_results=1),
        call("mcp__reactor__reactor_define", **RULE),
    ],
    "codex": [call("exec", code=f"text(await tools.mcp__reactor__reactor_define({json.dumps(RULE)}))")],
    "gemini": [call("mcp_reactor_reactor_define", **RULE)],
    "opencode": [call("reactor_reactor_define", **RULE)],
}


def shell(command, env, folder):
    done = subprocess.run(
        command, shell=True, env=env, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def connect(agent, user, env, folder):
    printed = shell(f"reactor connect {agent}", env, folder)
    if agent == "codex":
        with (user / ".codex/config.toml").open("a") as config:
            config.write(f"\n{printed}")
    elif agent == "opencode":
        config = user / ".config/opencode/opencode.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | json.loads(printed)))
    else:
        shell(printed, env, folder)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_starts_the_owners_daemon_and_defines_a_rule(agent, isolated, tmp_path):
    def script(request):
        replies = [*CALLS[agent], say("It is defined.")]
        return replies[len(request.tool_results)] if request.tools else say(ROUTING)

    daemon = Daemon(tmp_path)
    daemon.home = tmp_path / "data" / "reactor"
    daemon.home.mkdir(parents=True)
    with ScriptedModel(script) as sessions_model, ScriptedModel() as owners_model:
        settings = {"REACTOR_MODEL": "anthropic:scripted", "ANTHROPIC_BASE_URL": owners_model.origin}
        settings |= {"ANTHROPIC_API_KEY": OWNERS_KEY, "DEPLOY_TARGET": "the owners"}
        (daemon.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        env = set_up(agent, sessions_model.origin) | {"XDG_DATA_HOME": str(daemon.home.parent)}
        env["DEPLOY_TARGET"] = "the sessions"
        connect(agent, isolated, env, daemon.work)

        assert "It is defined." in shell(COMMANDS[agent], env, daemon.work)

        result = sessions_model.requests[-1].tool_results
        url = Home(daemon.home).daemon_url()
        assert url, result
        daemon.port = int(url.rpartition(":")[2])
        assert [rule["name"] for rule in daemon.api("GET", "rules")] == ["ping"], result
        assert not (isolated / ".local/share/reactor").exists()
        pid = json.loads((daemon.home / "daemon.json").read_text())["pid"]
        assert "DEPLOY_TARGET" not in psutil.Process(pid).environ()
        if agent == "claude-code":  # It hands its own key and address to the daemon that it starts.
            assert daemon.wait(daemon.fire("ping"))["status"] == "succeeded"
            assert OWNERS_KEY in str(owners_model.requests[0].headers)
            assert KEY not in str(owners_model.requests)
