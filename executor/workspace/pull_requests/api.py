"""What the APIs of all forges share: requests, paging, failures and limits on text."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from executor.workspace.pull_requests.forge import Forge
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http import HttpClient, Reply, failure_for_status

_TIMEOUT = 60
_MAX_REASON_LENGTH = 300
# Databases refuse NUL, and half of a surrogate pair has no UTF-8.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# The dots stay on the last line, so that a cut cannot turn "/merged/x" into GitLab's command "/merge".
_BODY_CUT_MARK = "…\n\n[The rest was cut, because the text is too long.]"


@dataclass(frozen=True, slots=True, kw_only=True)
class PullRequest:
    """A pull request to open, from the branch `head` into the branch `base` of one repository."""

    head: str
    base: str
    commit: str
    """The commit that was pushed to `head`."""
    title: str
    body: str
    draft: bool

    def __post_init__(self) -> None:
        if self.head == self.base:
            raise Repairable(
                f'a pull request cannot go from "{self.head}" into itself; '
                "change publish.branch or publish.pull_request.base"
            )


class BranchNotVisible(Transient):
    """The forge's API does not know the branch that was just pushed."""


class AlreadyOpen(Transient):
    """The forge refused a new pull request, because the same one is open."""


class ForgeApi(ABC):
    """The calls that find or create one pull request. Each kind of forge has a subclass."""

    name: ClassVar[str]
    token_needs: ClassVar[str]
    """The permissions that a token needs, in the forge's own words."""
    max_title_length: ClassVar[int]
    max_body_size: ClassVar[int]
    body_encoding: ClassVar[str] = "utf-8"
    """The encoding in whose bytes `max_body_size` is counted."""

    def __init__(self, http: HttpClient, forge: Forge, token: str, wanted: PullRequest) -> None:
        self._http = http
        self._token = token
        self.forge = forge
        self.wanted = wanted

    @abstractmethod
    async def find(self, *, known_open: bool) -> str | None:
        """The URL of the pull request that is open for these branches, or was closed at this commit.

        With `known_open`, the forge has said that there is one, so no shortcut that could miss it is taken.
        """

    @abstractmethod
    async def create(self) -> str:
        """The URL of a new pull request. It raises AlreadyOpen or BranchNotVisible where these apply."""

    @property
    def project_path(self) -> str:
        return f"/repos/{quote(self.forge.project)}"

    async def request(self, method: str, path: str, fields: Mapping[str, object] | None = None) -> Reply:
        """`path` is below the project's own. Any status is a reply."""
        headers = {"authorization": f"Bearer {self._token}", "accept": "application/json"}
        body = None
        if fields is not None:
            headers["content-type"] = "application/json"
            body = json.dumps(fields, ensure_ascii=False).encode()
        url = self.forge.api_url + self.project_path + path
        return await self._http.request(method, url, headers=headers, body=body, timeout=_TIMEOUT)

    async def get_or_none(self, path: str) -> Any:
        reply = await self.request("GET", path)
        return None if reply.status == 404 else self.parse(reply)

    async def items(self, path: str, **query: str | int) -> AsyncIterator[Any]:
        """Every item of a list. Pages are counted here, so that the token follows no link."""
        page, more = 1, True
        while more:
            reply = await self.request("GET", f"{path}?{urlencode({**query, 'page': page})}")
            items = self.parse(reply)
            for item in items:
                yield item
            page, more = page + 1, bool(items) and 'rel="next"' in reply.headers.get("link", "")

    def parse(self, reply: Reply) -> Any:
        """The JSON of a successful reply. Any other reply raises its failure."""
        if not reply.ok:
            raise self.failure(reply)
        try:
            return json.loads(reply.body)
        except ValueError:
            raise self.wrong_api() from None

    def title(self, prefix: str = "") -> str:
        title = " ".join(_UNSTORABLE.sub("\ufffd", self.wanted.title).split()) or self.wanted.head
        if not title.lower().startswith(prefix.lower()):
            title = prefix + title
        return title if len(title) <= self.max_title_length else f"{title[: self.max_title_length - 1]}…"

    def body(self) -> str:
        text = self.escape(_UNSTORABLE.sub("\ufffd", self.wanted.body))
        data = text.encode(self.body_encoding)
        if len(data) <= self.max_body_size:
            return text
        room = self.max_body_size - len(_BODY_CUT_MARK.encode(self.body_encoding))
        return data[:room].decode(self.body_encoding, errors="ignore") + _BODY_CUT_MARK

    def escape(self, body: str) -> str:
        """Makes plain text of whatever the forge would run as a command."""
        return body

    def is_rate_limit(self, reply: Reply) -> bool:
        return reply.status == 429

    def failure(self, reply: Reply) -> Failure:
        answered = f"{self.name} answered {reply.status}{self._reason(reply)}"
        project = self.forge.project
        if self.is_rate_limit(reply):
            message = f"{answered}; its rate limit is reached, so try again later"
            return Transient(message, retry_after=reply.retry_after(time.time()))
        match reply.status:
            case 401:
                fix = "the token is wrong or has expired, so set a new one in publish.pull_request.token"
            case 403:
                fix = f"check that {project} takes pull requests and that the token has {self.token_needs}"
            case 404:
                fix = (
                    f"the repository {project} was not found, so check workspace.repo and "
                    "publish.pull_request.api_url, that it takes pull requests, "
                    f"and that the token has {self.token_needs}"
                )
            case status if status == 408 or status >= 500:
                fix = "try again later"
            case _:
                fix = f"check publish.pull_request, and the settings of {project}"
        return failure_for_status(reply.status, f"{answered}; {fix}", reply.headers)

    def wrong_api(self) -> Repairable:
        return Repairable(
            f"the answer is not one of {self.name}'s API; "
            "check publish.pull_request.kind and publish.pull_request.api_url"
        )

    def unknown_base(self) -> Repairable:
        return Repairable(
            f'{self.forge.project} has no branch "{self.wanted.base}"; '
            "set publish.pull_request.base to a branch that exists"
        )

    def branch_not_visible(self) -> BranchNotVisible:
        return BranchNotVisible(
            f'{self.name} does not see the pushed branch "{self.wanted.head}" in {self.forge.project} yet; '
            "if this lasts, check that publish.pull_request.api_url is the server of workspace.repo"
        )

    def already_open(self) -> AlreadyOpen:
        return AlreadyOpen(
            f'{self.name} says that "{self.wanted.head}" has an open pull request, but does not list it yet; '
            "try again later"
        )

    def _reason(self, reply: Reply) -> str:
        """The forge's own words in brackets, without the token. A proxy's HTML page gives none."""
        try:
            content = json.loads(reply.body)
        except ValueError:
            return ""
        if not isinstance(content, dict):
            return ""
        values = [content.get(key) for key in ("message", "errors", "error", "error_description")]
        texts = [each if isinstance(each, str) else json.dumps(each) for each in values if each]
        reason = " ".join(": ".join(texts).replace(self._token, "[token]").split())
        return f" ({reason[:_MAX_REASON_LENGTH]})" if reason else ""
