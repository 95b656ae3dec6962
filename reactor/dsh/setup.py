"""Puts the plugin into a DSH home, for all of its profiles, and takes it out again."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reactor.dsh.patch_file import has_patches, with_entry, without_entry
from reactor.home import Home, TokenKind
from reactor_core.errors import InvalidInput, StorageError
from reactor_core.origins import origin_of

PLUGIN = Path(__file__).resolve().parent / "plugin" / "index.mjs"
WEB_ORIGINS = ("http://127.0.0.1:3080", "http://localhost:3080")


def patch_path(dsh_home: Path | None) -> Path:
    """DSH's settings page rewrites a profile's patch file, but never this one."""
    folder = dsh_home or Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh")
    return folder.expanduser().absolute() / "cordis.patch.yml"


def connect(home: Home, patch: Path, origins: Sequence[str]) -> bool:
    """Adds the plugin. Returns whether the origins changed, which a running daemon does not notice."""
    if wrong := [origin for origin in origins if not origin_of(origin)]:
        raise InvalidInput(f'"{wrong[0]}" is not an origin; write it like {WEB_ORIGINS[0]}')
    plugin = {"name": str(PLUGIN), "config": {"home": str(home.path), "python": sys.executable}}
    with _explaining_errors(patch):
        text = with_entry(_read(patch), plugin)
        home.token(TokenKind.AGENT)
        _write(patch, text)
    known = home.dsh_origins()
    wanted = list(filter(None, map(origin_of, origins))) or known or list(WEB_ORIGINS)
    home.dsh_origins_file.write_text("".join(f"{origin}\n" for origin in wanted))
    return wanted != known


def disconnect(home: Home, patch: Path) -> bool:
    """Removes the plugin, and returns whether it was there."""
    with _explaining_errors(patch):
        before = _read(patch)
        if (text := without_entry(before)) == before:
            return False
        if has_patches(text):
            _write(patch, text)
        elif text or patch.is_symlink():
            _write(patch, f"{text}[]\n")
        else:
            patch.unlink()
    home.dsh_origins_file.unlink(missing_ok=True)
    return True


@contextmanager
def _explaining_errors(patch: Path) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, UnicodeDecodeError) as error:
        raise InvalidInput(f"{patch} is left as it was: {error}") from None
    except OSError as error:
        raise StorageError(f"cannot change {patch}: {error.strerror}; name another with --dsh-home") from None


def _read(patch: Path) -> str:
    return patch.read_bytes().decode() if patch.exists() else ""


def _write(patch: Path, text: str) -> None:
    """Replaces the file in one step, because a running DSH reloads it. A symbolic link stays a link."""
    if text == _read(patch):
        return
    target = patch.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
