"""Which files would run unasked with the owner's powers, or steer later agents."""

import re
from functools import cache

# Tools do not look for their settings in these.
_DEPENDENCY_FOLDER = r"/(?:node_modules|site-packages|vendor|target)/"

# Globs in lower case, which match at any depth. One that ends in a slash also matches all that is inside.
_GLOBS = {
    "a CI workflow": """
        .github/workflows/ .github/actions/ action.yml action.yaml .github/dependabot.yml
        .github/dependabot.yaml *.gitlab-ci.yml *.gitlab-ci.yaml .gitlab/ci/ .gitlab-ci/ .gitea/workflows/
        .gitea/actions/ .forgejo/workflows/ .forgejo/actions/ .circleci/ jenkinsfile jenkinsfile.*
        *.jenkinsfile .jenkins/ azure-pipelines*.yml azure-pipelines*.yaml .azure-pipelines*.yml
        .azure-pipelines/ .azuredevops/pipelines/ .buildkite/ buildkite.yml buildkite.yaml buildkite.json
        .woodpecker/ .woodpecker.yml .woodpecker.yaml .drone.* .travis.yml bitbucket-pipelines.yml
        appveyor.yml .appveyor.yml .cirrus.yml cloudbuild.yml cloudbuild.yaml
    """,
    "a file that a shell loads when it enters the folder": """
        .envrc .envrc.* .direnv/ .direnvrc .config/direnv/ .autoenv .autoenv.* .autoenv_leave.* .env.leave
        mise.toml mise.*.toml .mise.toml .mise.*.toml .mise/ mise/config.toml mise/config.*.toml mise/conf.d/
        .config/mise/ .rtx.toml .rvmrc
    """,
    "an editor's tasks or settings": """
        .vscode/tasks.json .vscode/settings.json .vscode/launch.json *.code-workspace .idea/workspace.xml
        .idea/runconfigurations/ .idea/startup.xml .idea/watchertasks.xml .idea/tools/ .run/ .zed/ .exrc
        .vimrc _vimrc .gvimrc .lvimrc .nvimrc .nvim.lua .lazy.lua .vim/ .config/nvim/ .config/zed/
        .config/code/user/ .dir-locals.el .dir-locals-2.el .emacs .emacs.el .emacs.d/ .config/emacs/ .helix/
    """,
    "a dev container's settings": ".devcontainer/ .devcontainer.json .gitpod.yml",
    "a git hook or a hook manager's settings": """
        .pre-commit-config.yaml .pre-commit-config.yml .pre-commit-hooks.yaml prek.toml .husky/ .huskyrc
        .huskyrc.* husky.config.* .config/husky/ lefthook.* .lefthook.* lefthook-local.* .lefthook-local.*
        .lefthook/ .lefthook-local/ .githooks/ .git-hooks/ .git_hooks/ .overcommit.yml .local-overcommit.yml
        .simple-git-hooks.* simple-git-hooks.* .lintstagedrc .lintstagedrc.* lint-staged.config.*
    """,
    "git's settings": ".gitmodules .gitconfig .gitconfig.* .config/git/ .git/",
    "a file that can make git take its folder for a repository": "head",
    "a shell's start-up file": """
        .profile .bashrc .bashrc.d/ .bash_profile .bash_login .bash_logout .bash_aliases .zshenv .zprofile
        .zshrc .zlogin .zlogout .kshrc .cshrc .tcshrc .login .config/fish/ .config/nushell/
        .config/powershell/ .pam_environment .config/environment.d/ .ssh/rc
    """,
    "a program that starts at login": """
        .config/autostart/ .config/autostart-scripts/ .config/systemd/ .local/share/systemd/
        library/launchagents/ .xinitrc .xprofile .xsession .xsessionrc
    """,
    "the settings of SSH": ".ssh/config .ssh/authorized_keys",
    "an agent's settings or instructions": """
        agents.md agents.override.md agent.md claude.md claude.local.md gemini.md skill.md .agents/ .claude/
        .claude.json .claude-plugin/ .codex/ .gemini/ .cursor/ .cursorrules .windsurf*/ .codeium/ .clinerules/
        .cline/ .roo/ .roorules* .roomodes .continue/ .junie/ .kiro/ .opencode/ opencode.json opencode.jsonc
        .config/opencode/ .github/copilot-instructions.md .github/instructions/ .github/prompts/
        .github/agents/ .github/chatmodes/ .github/skills/ .github/hooks/ .copilot/ .mcp.json .vscode/mcp.json
        .dsh/ .aider.conf.yml .aider.model.*
    """,
}


def why_sensitive(path: str) -> str | None:
    """A phrase that completes "it changes PATH, ...", or None for an ordinary file.

    The path is POSIX, and relative to the workspace. It may name a folder or a symlink.
    """
    path = f"/{path}"
    # What comes before such a folder still counts: `.claude/skills/vendor/run.sh` is an agent's file.
    if found := re.search(_DEPENDENCY_FOLDER, path):
        path = path[: found.end()]
    path = path.casefold()
    return next((reason for reason, pattern in _patterns() if pattern.search(path)), None)


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    globs = {reason: text.split() for reason, text in _GLOBS.items()}
    # A symlink in the place of `.github` or `.config` brings its own workflows or start-up files.
    globs["a folder that holds settings which tools run or follow"] = sorted(
        {
            glob[: slash.start()]
            for group in globs.values()
            for glob in group
            if glob.startswith(".")
            for slash in re.finditer("/(?=.)", glob)
        }
    )
    return [(reason, re.compile(f"/(?:{'|'.join(map(_regex, group))})")) for reason, group in globs.items()]


def _regex(glob: str) -> str:
    name = re.escape(glob.removesuffix("/")).replace(r"\*", "[^/]*")
    return name + (r"(?:/|\Z)" if glob.endswith("/") else r"\Z")
