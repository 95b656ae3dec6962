"""Claude Code, Codex, Gemini CLI and opencode.

Each one's own sandbox and questions are off, since Reactor's sandbox takes their place. Each tries a failed
request again only a few times, since Reactor's own retry follows.
"""

import json
from pathlib import Path
from typing import Any

from executor.agents.acp.managed import ManagedBackend
from executor.agents.acp.profile import Login, ModelAccess, Profile, Setup
from executor.agents.endpoint import Provider

_RETRIES = 2
_ANTHROPIC_HOSTS = ("api.anthropic.com", "platform.claude.com", "console.anthropic.com")
_OPENAI_HOSTS = ("chatgpt.com", "auth.openai.com")


def _set_up_claude_code(access: ModelAccess) -> Setup:
    env = {
        "IS_SANDBOX": "1",  # Without it, root may not turn the questions off.
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",
        "CLAUDE_CODE_MAX_RETRIES": str(_RETRIES),
        "ENABLE_CLAUDEAI_MCP_SERVERS": "false",  # A login would bring the owner's mail and other connectors.
    }
    if access.model:
        env["ANTHROPIC_MODEL"] = access.model
    if access.url:
        env |= {"ANTHROPIC_BASE_URL": access.url, "ANTHROPIC_API_KEY": access.key}
    settings = {"permissions": {"defaultMode": "bypassPermissions", "deny": ["WebSearch"]}}
    return Setup(env, {"settings.json": json.dumps(settings)})


def _set_up_codex(access: ModelAccess) -> Setup:
    env = {"INITIAL_AGENT_MODE": "agent-full-access", "NO_BROWSER": "1"}
    config: dict[str, Any] = {
        "check_for_update_on_startup": False,
        "cli_auth_credentials_store": "file",
        "web_search": "disabled",
        "analytics.enabled": False,
        "features.apps": False,  # A login would bring the owner's mail and other connectors.
        "features.plugins": False,
    }
    if access.model:
        config["model"] = access.model
    if access.url:
        provider = {"name": "Reactor", "base_url": f"{access.url}/v1", "env_key": "CODEX_GATEWAY_KEY"}
        limits = {"request_max_retries": 0, "stream_max_retries": _RETRIES}
        config["model_provider"] = "reactor"
        config |= {f"model_providers.reactor.{key}": value for key, value in (provider | limits).items()}
        env["CODEX_GATEWAY_KEY"] = access.key
    toml = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in config.items())
    return Setup(env, {"config.toml": toml})


def _set_up_gemini(access: ModelAccess) -> Setup:
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}
    if access.model:
        env["GEMINI_MODEL"] = access.model
    if access.url:
        env |= {"GOOGLE_GEMINI_BASE_URL": access.url, "GEMINI_API_KEY": access.key}
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key" if access.url else "oauth-personal"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "maxAttempts": _RETRIES + 1},
        "tools": {
            "exclude": ["google_web_search", "enter_plan_mode"],
            "shell": {"enableInteractiveShell": False},  # Landlock allows no terminal.
        },
    }
    files = {".gemini/settings.json": json.dumps(settings)}
    if not access.url:  # Or it would ask one more host for the account's address.
        files[".gemini/google_accounts.json"] = json.dumps({"active": "owner", "old": []})
    return Setup(env, files)


_OPENCODE_SDKS = {
    Provider.ANTHROPIC: ("anthropic", "v1"),
    Provider.GEMINI: ("google", "v1beta"),
    Provider.OPENAI: ("openai", "v1"),
    None: ("openai-compatible", "v1"),
}


def _set_up_opencode(access: ModelAccess) -> Setup:
    config: dict[str, Any] = {
        "permission": {"*": "allow", "question": "deny", "websearch": "deny"},
        "agent": {"title": {"disable": True}},
        "share": "disabled",
        "snapshot": False,
        "enabled_providers": access.logins,  # Or it would fall back to free models on other servers.
    }
    if access.url:
        sdk, version = _OPENCODE_SDKS.get(access.provider, _OPENCODE_SDKS[None])
        options = {"baseURL": f"{access.url}/{version}", "apiKey": access.key}
        provider = {"npm": f"@ai-sdk/{sdk}", "options": options, "models": {access.model: {}}}
        config |= {"provider": {"reactor": provider}, "enabled_providers": ["reactor"]}
        config["model"] = f"reactor/{access.model}"
    elif access.model:
        config["model"] = access.model
    switches = ("AUTOUPDATE", "LSP_DOWNLOAD", "MODELS_FETCH", *(["DEFAULT_PLUGINS"] if access.url else []))
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in switches}
    # With these files, it does not wait for npm to fetch a library that only plugins use.
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    files = {"opencode/package-lock.json": json.dumps(lock), "opencode/node_modules/.keep": ""}
    return Setup(env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}, files, ("XDG_CONFIG_HOME",))


class ClaudeCodeBackend(ManagedBackend):
    """The `claude-code` back end."""

    profile = Profile(
        name="Claude Code",
        command=("claude-agent-acp",),
        package="@agentclientprotocol/claude-agent-acp",
        provider=Provider.ANTHROPIC,
        home_variable="CLAUDE_CONFIG_DIR",
        usual_home=Path(".claude"),
        login=Login(
            file=".credentials.json",
            hosts={"claudeAiOauth": _ANTHROPIC_HOSTS},
            advice="run `claude auth login`; on macOS, set CLAUDE_CODE_OAUTH_TOKEN by `claude setup-token`",
            variable="CLAUDE_CODE_OAUTH_TOKEN",
        ),
        set_up=_set_up_claude_code,
    )


class CodexBackend(ManagedBackend):
    """The `codex` back end."""

    profile = Profile(
        name="Codex",
        command=("codex-acp",),
        package="@agentclientprotocol/codex-acp",
        provider=Provider.OPENAI,
        home_variable="CODEX_HOME",
        usual_home=Path(".codex"),
        login=Login(
            file="auth.json",
            hosts={"tokens": _OPENAI_HOSTS, "OPENAI_API_KEY": ("api.openai.com",)},
            other_keys=("auth_mode", "last_refresh"),
            advice="run `codex login`",
        ),
        set_up=_set_up_codex,
    )


class GeminiBackend(ManagedBackend):
    """The `gemini` back end."""

    profile = Profile(
        name="Gemini CLI",
        command=("gemini", "--acp", "--approval-mode", "yolo"),
        package="@google/gemini-cli",
        provider=Provider.GEMINI,
        home_variable="GEMINI_CLI_HOME",
        usual_home=Path(),
        login=Login(
            file=".gemini/oauth_creds.json",
            hosts={"refresh_token": ("cloudcode-pa.googleapis.com", "oauth2.googleapis.com")},
            other_keys=("access_token", "id_token", "expiry_date", "scope", "token_type"),
            advice="run `gemini` and sign in with Google",
        ),
        set_up=_set_up_gemini,
    )


class OpencodeBackend(ManagedBackend):
    """The `opencode` back end."""

    profile = Profile(
        name="opencode",
        command=("opencode", "acp"),
        package="opencode-ai",
        provider=None,
        home_variable="XDG_DATA_HOME",
        usual_home=Path(".local/share"),
        login=Login(
            file="opencode/auth.json",
            hosts={
                "anthropic": _ANTHROPIC_HOSTS,
                "deepseek": ("api.deepseek.com",),
                "github-copilot": ("api.githubcopilot.com",),
                "google": ("generativelanguage.googleapis.com",),
                "openai": (*_OPENAI_HOSTS, "api.openai.com"),
                "opencode": ("opencode.ai",),
                "opencode-go": ("opencode.ai",),
                "openrouter": ("openrouter.ai",),
            },
            advice="run `opencode auth login`",
        ),
        set_up=_set_up_opencode,
    )
