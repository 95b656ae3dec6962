import pytest

from executor.workspace.sensitive import why_sensitive

SENSITIVE = {
    "CI workflow": """
        .github/workflows/ci.yml .github/workflows .github/actions/setup/run.sh tools/release/action.yml
        .gitlab-ci.yml ci/build.gitlab-ci.yml .gitlab/ci/test.yml .gitea/workflows/a.yaml
        .forgejo/workflows/a.yaml .circleci/config.yml Jenkinsfile ci/Jenkinsfile.nightly azure-pipelines.yml
        .buildkite/hooks/pre-command .woodpecker.yml .woodpecker/test.yaml .drone.star .travis.yml
        bitbucket-pipelines.yml .github/actions/setup/node_modules/x/index.js
    """,
    "enters the folder": ".envrc mise.toml .mise.local.toml .config/mise/conf.d/a.toml .autoenv .autoenv.zsh",
    "editor": """
        .vscode/tasks.json .vscode/settings.json app.code-workspace .idea/runConfigurations/a.xml
        .idea/workspace.xml .run/a.run.xml .zed/tasks.json .exrc .nvim.lua .dir-locals.el
    """,
    "dev container": ".devcontainer/Dockerfile .devcontainer.json",
    "hook": """
        .pre-commit-config.yaml .husky/pre-push .husky lefthook.yml .config/lefthook-local.toml
        .lefthook/pre-commit/a.sh .githooks/post-merge .overcommit.yml .simple-git-hooks.cjs
    """,
    "git's settings": ".gitmodules .gitconfig .config/git/config sub/.git sub/.git/config",
    "repository": "HEAD docs/HEAD",
    "start-up file": ".bashrc .profile .zshenv .config/fish/conf.d/a.fish",
    "starts at login": """
        .config/autostart/a.desktop .config/systemd/user/a.service .local/share/systemd/user/a.timer
        Library/LaunchAgents/a.plist
    """,
    "SSH": ".ssh/config .ssh/authorized_keys",
    "agent": """
        AGENTS.md CLAUDE.md CLAUDE.local.md GEMINI.md skills/pdf/SKILL.md .claude .claude/settings.json
        .codex/config.toml .gemini/settings.json .cursor/rules/a.mdc .cursorrules .windsurfrules
        .windsurf/rules/a.md .clinerules .clinerules/a.md opencode.json .opencode/plugin/a.ts .mcp.json
        .github/copilot-instructions.md .github/instructions/a.instructions.md .vscode/mcp.json .dsh/a.yml
        .aider.conf.yml .claude/skills/target/SKILL.md
    """,
    "a folder": ".github .gitea .vscode .idea .config .local/share .ssh",
}
ORDINARY = """
    README.md src/main.py .github/ISSUE_TEMPLATE/x.md .github/CODEOWNERS .github/workflows.md
    .gitlab/issue_templates/a.md .gitignore .gitattributes .vscode/extensions.json .idea/misc.xml
    .config/app/a.toml workflows/ci.yml my.github/workflows/a.yml src/head/index.js head.html AHEAD
    subagents.md AGENTS.md.bak src/claude/client.py src/cursor.py promise.toml profile .env.example library
    tasks.json transaction.yml .aider.chat.history.md deploy/app.service vendor
"""


@pytest.mark.parametrize("phrase", SENSITIVE)
def test_sensitive_paths_match_at_any_depth_and_in_any_case(phrase):
    for path in SENSITIVE[phrase].split():
        for variant in (path, f"apps/caf\udce9\n/{path}", path.upper(), path.lower(), f"targets/{path}"):
            assert phrase in (why_sensitive(variant) or ""), variant


def test_ordinary_paths_are_not_sensitive():
    assert [path for path in ORDINARY.split() if why_sensitive(path)] == []


@pytest.mark.parametrize("folder", ["node_modules/a", ".venv/lib/site-packages/a", "vendor", "app/target"])
def test_nothing_in_a_dependency_is_sensitive(folder):
    paths = " ".join(SENSITIVE.values()).split()
    assert [path for path in paths if why_sensitive(f"{folder}/{path}")] == []
