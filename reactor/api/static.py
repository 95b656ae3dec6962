"""The files of reactor/web, ready to be served."""

from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "web"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@dataclass(frozen=True, slots=True)
class StaticFile:
    """One file of the task centre or the widget, held in memory."""

    content: bytes
    media_type: str
    immutable: bool
    """Whether its name changes with its content, so that a browser can cache it for ever."""


def static_files() -> dict[str, StaticFile]:
    """Each file by its own name, and also in a folder whose name is a digest of all the files.

    The pages refer to that folder. Checking fifty modules for changes would be most of a page's load time.
    """
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    contents = {path.relative_to(_FOLDER): path.read_bytes() for path in paths}
    version = blake2b(b"\0".join(contents.values()), digest_size=6).hexdigest()
    files = {}
    for path, content in contents.items():
        name, media_type = path.as_posix(), _TYPES[path.suffix]
        if path.suffix == ".html":
            content = content.replace(b'"/web/', f'"/web/{version}/'.encode())
        else:
            files[f"{version}/{name}"] = StaticFile(content, media_type, immutable=True)
        files[name] = StaticFile(content, media_type, immutable=False)
    return files
