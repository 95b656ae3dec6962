"""Sets up Claude Code, Codex, Gemini CLI and opencode as their owner would, but for a scripted model."""

import json
import os
from pathlib import Path

from tests.support.isolation import INSIDE

AGENTS = ("claude-code", "codex", "gemini", "opencode")
KEY = "sk-a-dummy-key-for-the-scripted-model"

QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "npm_config_offline": "true",
}
"""Variables with which the agents look for no updates and send no statistics."""

_CODEX_CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def set_up(agent, origin, key=KEY):
    """Writes the agent's settings into HOME, and returns the whole environment to start it with."""
    assert INSIDE, "outside agents run only in a test that uses the fixture `isolated`"
    own = {}
    match agent:
        case "claude-code":
            own = {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_KEY": key}
        case "codex":
            _write(".codex/config.toml", _CODEX_CONFIG.format(url=origin))
            own = {"OPENAI_API_KEY": key}
        case "gemini":
            _write(".gemini/settings.json", json.dumps(_GEMINI_SETTINGS))
            own = {"GOOGLE_GEMINI_BASE_URL": origin, "GEMINI_API_KEY": key}
            own["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        case "opencode":
            provider = {"npm": "@ai-sdk/openai-compatible", "models": {"scripted": {}}}
            provider["options"] = {"baseURL": f"{origin}/v1", "apiKey": key}
            config = {"provider": {"scripted": provider}, "model": "scripted/scripted"}
            _write(".config/opencode/opencode.json", json.dumps(config))
    return os.environ | QUIET | own


def _write(name, text):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
