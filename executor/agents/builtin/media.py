"""Images and PDFs that the agent reads, and the tokens that they can cost."""

import base64
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.agents.token_bounds import text_bound, token_estimate
from executor.excerpt import one_line
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.parsing.json_text import parse

PDF = "application/pdf"
_IMAGE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_READER = Path(__file__).with_name("media_reader.py")
_TIMEOUT = 60
_MAX_PDF_PAGES, _MAX_PDF_BYTES = 10, 4_000_000
# Some models bill a token for each patch of 14 by 14 pixels. Others bill whole tiles, even for an icon.
_PIXELS_IN_A_PATCH, _TILES_BOUND = 196, 6500
_PIXELS_IN_A_TOKEN, _PAGE_ESTIMATE = 750, 1600


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that goes to the model beside a tool's result. It is kept only in memory."""

    media_type: str
    data: bytes = field(repr=False)
    pictures: int
    bound: int
    """The most tokens that it can be billed for."""
    estimate: int
    otherwise: str
    """The result for a model that does not take it."""


def is_pdf(start: bytes) -> bool:
    return start.startswith(b"%PDF-")


def is_image(start: bytes) -> bool:
    return _IMAGE_START.match(start) is not None


async def read_image(files: SandboxedFiles, path: str) -> tuple[str, Attachment]:
    """A description of it, and the image."""
    image = await _decode(files, path, "image", await files.read_whole(path))
    about, pixels = "{} is an image of {} by {} pixels".format(path, *image["size"]), image["pixels"]
    return about, Attachment(
        media_type=image["type"],
        data=base64.b64decode(image["data"]),
        pictures=1,
        bound=_TILES_BOUND + pixels // _PIXELS_IN_A_PATCH,
        estimate=256 + pixels // _PIXELS_IN_A_TOKEN,
        otherwise=f"error: {about}, which this model cannot take",
    )


async def read_pdf(files: SandboxedFiles, path: str) -> tuple[str, Attachment | None]:
    """Its text, and the file itself if that is short and holds no secret. Its `otherwise` is still empty."""
    pdf = await _decode(files, path, "pdf", data := await files.read_whole(path))
    pages, texts = pdf["pages"], pdf["texts"]
    text = "\n".join(
        f"[page {number} of {pages}]\n{page or '[no text; it may be a picture]'}"
        for number, page in enumerate(texts, 1)
    )
    if len(texts) < pages:
        text += "\n[the later pages are left out]"
    is_short = len(texts) == pages and 0 < pages <= _MAX_PDF_PAGES and len(data) <= _MAX_PDF_BYTES
    if not is_short or pdf["encrypted"] or files.environment.redact(text) is not text:
        return text, None
    bound, estimate = text_bound(text) + pages * _TILES_BOUND, token_estimate(text) + pages * _PAGE_ESTIMATE
    return text, Attachment(PDF, data, pictures=pages, bound=bound, estimate=estimate, otherwise="")


async def _decode(files: SandboxedFiles, path: str, kind: str, data: bytes) -> Json:
    argv = [sys.executable, "-P", str(_READER), kind]
    done = await files.task.services.processes.run(argv, cwd=_READER.parent, stdin=data, timeout=_TIMEOUT)
    if done.exit_code:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].partition(": ")[2]
        raise Repairable(f"{path} is damaged, locked or too large: {one_line(cause, files.environment, 200)}")
    return parse(done.stdout)
