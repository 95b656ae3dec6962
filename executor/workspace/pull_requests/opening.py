"""Opens a pull request once, however often it is asked for."""

import asyncio

from executor.workspace.pull_requests.api import AlreadyOpen, BranchNotVisible, ForgeApi, PullRequest
from executor.workspace.pull_requests.forge import Forge, ForgeKind
from executor.workspace.pull_requests.gitea import GiteaApi
from executor.workspace.pull_requests.github import GitHubApi
from executor.workspace.pull_requests.gitlab import GitLabApi
from reactor_core.errors import Repairable
from reactor_core.http import HttpClient

_APIS: dict[ForgeKind, type[ForgeApi]] = {"github": GitHubApi, "gitlab": GitLabApi, "gitea": GiteaApi}
# In seconds. A forge handles a push in the background, and a busy one takes a while.
_RETRY_DELAYS = (0.25, 1.0, 2.0, 4.0, 8.0, 15.0)


async def open_pull_request(http: HttpClient, forge: Forge, token: str, wanted: PullRequest) -> str:
    """Returns the web URL of the pull request, and raises Transient or Repairable if it cannot.

    No new one is made if one is open for these branches, or was closed or merged at this commit.
    """
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Repairable("the token is empty, or is not one line of ASCII; check publish.pull_request.token")
    api = _APIS[forge.kind](http, forge, token, wanted)
    known_open = False
    for delay in _RETRY_DELAYS:
        try:
            return await _find_or_create(api, known_open=known_open)
        except (AlreadyOpen, BranchNotVisible) as error:
            known_open = isinstance(error, AlreadyOpen)
        await asyncio.sleep(delay)
    return await _find_or_create(api, known_open=known_open)


async def _find_or_create(api: ForgeApi, *, known_open: bool) -> str:
    try:
        return await api.find(known_open=known_open) or await api.create()
    except (KeyError, TypeError) as error:
        # The reply was JSON, but of another shape.
        raise api.wrong_api() from error
