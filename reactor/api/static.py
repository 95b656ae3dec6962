"""The files of reactor/web, ready to be served."""

from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "web"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@dataclass(frozen=True, slots=True)
class StaticFile:
    content: bytes
    media_type: str
    lasting: bool
    """Its name changes with its content, so a browser need never ask for it again."""


def static_files() -> dict[str, StaticFile]:
    """Each by its own name, and also in a folder named after this version of them all.

    The pages refer to that folder. Checking fifty modules for changes would be most of a page's time.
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
            files[f"{version}/{name}"] = StaticFile(content, media_type, lasting=True)
        files[name] = StaticFile(content, media_type, lasting=False)
    return files
