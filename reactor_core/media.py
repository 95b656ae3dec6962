"""What a Content-Type header says of a body."""

from dataclasses import dataclass
from functools import lru_cache

from reactor_core.parsing.text import codec_named, decode_text


@dataclass(frozen=True, slots=True)
class Media:
    """The media type and character set of a body."""

    type: str
    declared_charset: str | None
    is_json: bool
    default_charset: str | None = None
    """For a body that declares none."""

    @property
    def charset(self) -> str:
        return self.declared_charset or self.default_charset or "utf-8"

    @property
    def is_markup(self) -> bool:
        """Whether it may be HTML or XML."""
        return not self.type or self.type.endswith(("html", "/xml", "+xml"))

    def decode(self, body: bytes) -> str:
        return decode_text(
            body, declared=self.declared_charset, markup=self.is_markup, default=self.default_charset
        ).text


@lru_cache(maxsize=256)
def media_of(content_type: str, encoding: str | None = None) -> Media:
    name, _, parameters = content_type.partition(";")
    name, charset = name.strip().lower(), None
    if parameters:
        from w3lib.encoding import http_content_type_encoding

        charset = http_content_type_encoding(content_type)
    return Media(name, charset, name.endswith(("/json", "+json")), encoding and codec_named(encoding))
