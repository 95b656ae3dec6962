"""Finds the malformed addresses in the `notify` setting."""

import json
import sys
from collections.abc import Sequence

from reactor_core.errors import Failure
from reactor_core.services import Services

_PATIENCE = 20.0
_CHECK = """
import json, sys
from apprise import Apprise
print(json.dumps([url for url in json.load(sys.stdin) if Apprise.instantiate(url) is None]))
"""


async def malformed_among(urls: Sequence[str], services: Services) -> list[str]:
    """Asks a child, since Apprise takes 30 MB, which a daemon with nothing to say should not hold."""
    command, given = [sys.executable, "-P", "-c", _CHECK], json.dumps(urls).encode()
    try:
        done = await services.processes.run(command, cwd=services.home, stdin=given, timeout=_PATIENCE)
        return list(json.loads(done.stdout))
    except (Failure, ValueError):  # The first message to a malformed address reports it too.
        return []
