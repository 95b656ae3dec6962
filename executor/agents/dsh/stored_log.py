"""Removes secrets from what DSH has stored of a session. DSH must not be running."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from reactor_core.environment import Environment

_FOLDERS = ("sessions", "storages")


def redact_session(state: Path, environment: Environment) -> None:
    """It blocks. The agent could write in the folder, so no link is followed."""
    for top in (state / name for name in _FOLDERS if not (state / name).is_symlink()):
        for path in (Path(folder, name) for folder, _, names in os.walk(top) for name in names):
            if path.is_file() and not path.is_symlink():
                _redact_file(path, environment)


def _redact_file(path: Path, environment: Environment) -> None:
    import zstandard

    compressed = path.suffix == ".zstd"
    parts = list(_frames(path.read_bytes())) if compressed else [path.read_bytes()]
    texts = [part.decode(errors="surrogateescape") for part in parts]
    if (clean := [environment.redact(text) for text in texts]) == texts:
        return
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    with NamedTemporaryFile(dir=path.parent, delete=False) as file:
        for part in (text.encode(errors="surrogateescape") for text in clean):
            file.write(compressor.compress(part) if compressed else part)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _frames(data: bytes) -> Iterator[bytes]:
    """DSH appends a frame for each write, and needs its header in a frame of its own."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    with suppress(zstandard.ZstdError):
        while data:
            frame = decompressor.decompressobj()
            text = frame.decompress(data)
            # A kill may have torn the last frame.
            if lines := text if frame.eof else text[: text.rfind(b"\n") + 1]:
                yield lines
            data = frame.unused_data if frame.eof else b""
