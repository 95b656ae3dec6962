"""The `requires` keys of a rule: what must be there before its work starts."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.fields import PlainText, one_or_many


def host_and_port(address: str) -> tuple[str, int]:
    """Reads `host`, `host:port` or a URL."""
    try:
        parts = urlsplit(address.strip() if "://" in address else f"//{address.strip()}")
        if parts.hostname:
            return parts.hostname, parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError:
        pass
    raise InvalidInput(f'"{address}" is not an address; write it like github.com, db.local:5432 or a URL')


def _readable(addresses: bool | tuple[str, ...]) -> bool | tuple[str, ...]:
    if isinstance(addresses, tuple):
        for address in addresses:
            host_and_port(address)
    return addresses


def _one_address(value: object) -> object:
    if isinstance(value, str):
        return {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), (value,))
    return value


Names = Annotated[tuple[PlainText, ...], one_or_many(str)]


class Requires(Config):
    """The programs, files and network that preflight must find."""

    programs: Names = ()
    files: Names = ()
    network: Annotated[
        bool | tuple[PlainText, ...],
        BeforeValidator(_one_address, json_schema_input_type=bool | str | list[str]),
        AfterValidator(_readable),
    ] = Field(False, description="true, or the hosts that must accept a connection")
