"""What on this machine every sandbox may read, and what it may not."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from reactor_core.child_variables import CERTIFICATES

_SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /snap /nix/store /gnu/store /home/linuxbrew/.linuxbrew"
    " /etc/resolv.conf /etc/localtime"  # often links into /run or /var
)
_PACKAGES = ("reactor", "reactor_core", "sources", "conditions", "executor")
_MACOS = "/System /Library /Applications /private/var/db/timezone /private/var/select"
# Under the user's home. Everything else there stays hidden.
_TOOLCHAINS = (
    ".local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx"
    " .local/share/pnpm .local/share/fnm .cargo/bin .bun/bin .deno/bin .sdkman/candidates .npm-global"
    " .nix-profile go/bin miniconda3 miniforge3 anaconda3"
)
# Version managers look for their installs under HOME, which a sandbox moves.
_VERSION_MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
}
# Hidden even when the workspace or a grant is the whole home.
_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .pgpass .vault-token"
    " .password-store .terraform.d .m2/settings.xml .gradle/gradle.properties .cargo/credentials.toml"
    " .config/gh .config/glab-cli .config/gcloud .config/op .config/rclone .config/git/credentials"
    " .local/share/keyrings .local/share/uv/credentials .cache/huggingface/token .claude .claude.json .codex"
    " .gemini .dsh .local/share/opencode .mozilla .config/google-chrome .config/chromium Library/Keychains"
    " Library/Cookies"
)
# Root owns these, so it needs no capability to read them. /run holds the sockets of Docker and systemd.
_SYSTEM_CREDENTIALS = (
    "/run /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/letsencrypt"
    " /etc/wireguard /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key"
)


def manager_variables() -> dict[str, str]:
    roots = {
        name: os.environ.get(name) or str(Path.home() / usual) for name, usual in _VERSION_MANAGERS.items()
    }
    return {name: root for name, root in roots.items() if os.access(root, os.X_OK)}


def toolchains() -> list[Path]:
    home = Path.home()
    named = [
        *_SYSTEM.split(),
        *(_MACOS.split() if sys.platform == "darwin" else ()),
        *manager_variables().values(),
        *(os.environ.get(name, "") for name in (*CERTIFICATES, "JAVA_HOME")),
        sys.prefix,
        sys.base_prefix,
    ]
    paths = [*map(Path, named), *(home / name for name in _TOOLCHAINS.split()), *_on_path()]
    return [
        path
        for path in dict.fromkeys(paths)
        if path.is_absolute() and os.access(path, os.R_OK) and not home.is_relative_to(path)
    ]


def _on_path() -> Iterator[Path]:
    for folder in map(Path, os.get_exec_path()):
        yield folder
        prefix = folder.parent
        if any(os.access(prefix / sign, os.F_OK) for sign in ("pyvenv.cfg", "conda-meta")):
            yield prefix
        elif folder.name == "bin":  # not the whole prefix, which may be a project or ~/.local
            yield from (prefix / "lib", prefix / "libexec")


def own_code() -> list[Path]:
    """What the daemon runs outside any sandbox. It may lie in a workspace, as a project's .venv does."""
    packages = [Path(__file__).parents[2] / name for name in _PACKAGES]
    return [*packages, Path(sys.prefix), Path(sys.base_prefix)]


def scratch_folders() -> list[Path]:
    """Where programs write whatever their settings say. A nested sandbox must write in /proc."""
    named = ("/dev", "/proc", "/tmp", "/var/tmp", "/var/folders", os.environ.get("XDG_RUNTIME_DIR", ""))
    return [Path(name) for name in named if name.startswith("/") and os.access(name, os.F_OK)]


def credentials() -> list[Path]:
    home = Path.home()
    paths = [*(home / name for name in _CREDENTIALS.split()), *map(Path, _SYSTEM_CREDENTIALS.split())]
    return [path for path in paths if os.access(path, os.R_OK)]
