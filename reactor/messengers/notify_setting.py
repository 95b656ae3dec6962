"""Finds the mistakes in the `notify` setting."""

from collections.abc import Sequence

from executor.actions.notify import malformed, service_names
from reactor_core.errors import Failure


async def address_mistakes(urls: Sequence[str]) -> dict[int, str]:
    """What is wrong with each malformed address, by its place in the list. The first place is 1."""
    try:
        names = await service_names(urls)
    except Failure:  # The first message to a malformed address reports it too.
        return {}
    places = enumerate(zip(urls, names, strict=True), 1)
    return {number: _mistake(url, number) for number, (url, name) in places if name is None}


def _mistake(url: str, number: int) -> str:
    if "{{" in url:
        return f"address {number} cannot be a template; write it out, or set REACTOR_NOTIFY in .env"
    return malformed(url, number)
