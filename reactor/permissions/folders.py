"""Which folders an agent's rule may not use without the owner's confirmation."""

import os
from pathlib import Path

from reactor_core.sandbox import host

_SHARED = ("/tmp", "/var/tmp", "/home", "/Users", "/mnt", "/media", "/srv", "/Volumes", "/var/lib")
_SYSTEM = ("/proc", "/dev", "/boot", "/run", "/var/spool", "/var/log")
_KEY_FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store")


def real(path: Path | str, base: Path = Path("/")) -> Path:
    """The absolute path, with `~` and symlinks resolved."""
    return Path(os.path.realpath(base / os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on ~nobody)


def folder_problem(folder: Path, reactor_home: Path) -> str | None:
    """Why a real path is not a project's folder."""
    home = real(Path.home())
    if home.is_relative_to(folder):
        return "holds the user's whole home"
    if folder.is_relative_to(reactor_home):
        return "is part of Reactor's home"
    if _holds_credentials(folder):
        return "holds credentials"
    if folder.is_relative_to(home) and folder.relative_to(home).parts[0].startswith((".", "Library")):
        return "holds the settings of other programs"
    if any(real(shared).is_relative_to(folder) for shared in _SHARED):
        return "holds other people's or programs' files"
    if any(folder.is_relative_to(real(path)) for path in (*map(Path, _SYSTEM), *host.toolchains())):
        return "holds the system's files or installed programs"
    return None


def _holds_credentials(folder: Path) -> bool:
    if any(name in folder.parts or os.path.lexists(folder / name) for name in _KEY_FOLDERS):
        return True
    return any(
        path.is_relative_to(folder) or folder.is_relative_to(path) for path in map(real, host.credentials())
    )
