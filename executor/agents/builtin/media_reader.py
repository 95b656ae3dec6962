"""A program that turns an image or a PDF on its standard input into JSON.

It is a process of its own, so that a hostile file can neither hang nor crash the daemon.
"""

import base64
import io
import json
import resource
import sys
from contextlib import suppress

_MAX_SIDE = 1568
_MAX_PNG_BYTES = 1_000_000
_MAX_MEMORY = 2 << 30
_MAX_TEXT_LENGTH = 2_000_000


def read_image(data: bytes) -> dict[str, object]:
    """In a size and format that every provider takes, and without its metadata."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")))
    size = image.size
    image = image.convert("RGBA")
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    for kind in ("png", "jpeg"):
        flat.save(encoded := io.BytesIO(), kind, quality=85)
        if encoded.tell() <= _MAX_PNG_BYTES:
            break
    content = base64.b64encode(encoded.getvalue()).decode()
    return {"size": size, "pixels": flat.width * flat.height, "type": f"image/{kind}", "data": content}


def read_pdf(data: bytes) -> dict[str, object]:
    from pypdf import PdfReader

    reader, texts, length = PdfReader(io.BytesIO(data)), [], 0
    for page in reader.pages:
        texts.append(page.extract_text().strip().encode(errors="replace").decode())
        if (length := length + len(texts[-1])) > _MAX_TEXT_LENGTH:
            break
    return {"pages": len(reader.pages), "texts": texts, "encrypted": reader.is_encrypted}


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    json.dump((read_pdf if sys.argv[1] == "pdf" else read_image)(sys.stdin.buffer.read()), sys.stdout)
