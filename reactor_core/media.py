"""What a Content-Type header says of a body."""

import codecs
import re
from dataclasses import dataclass
from functools import lru_cache

_CHARSET = re.compile(r";\s*charset\s*=\s*\"?([\w.:-]{1,40})", re.IGNORECASE | re.ASCII)
# Python's codecs include transforms that no sender means, some of them slow or yielding lone surrogates.
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7"}


@dataclass(frozen=True, slots=True)
class Media:
    """The media type and character set of a body."""

    type: str
    charset: str
    is_json: bool

    def decode(self, body: bytes) -> str:
        return body.decode(self.charset, "replace").removeprefix("\ufeff")


@lru_cache(maxsize=256)
def media_of(content_type: str) -> Media:
    name = content_type.partition(";")[0].strip().lower()
    return Media(name, _charset(content_type), name.endswith(("/json", "+json")))


def _charset(content_type: str) -> str:
    if named := _CHARSET.search(content_type):
        try:
            "a".encode(named[1])  # also refuses codecs that are not for text, such as zlib
            if (charset := codecs.lookup(named[1]).name) not in _NOT_CHARSETS:
                return charset
        except (LookupError, UnicodeError):
            pass
    return "utf-8"
