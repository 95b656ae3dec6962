"""Pull requests on GitHub and GitHub Enterprise."""

import re

from executor.workspace.pull_requests.api import ForgeApi
from reactor_core.errors import Repairable
from reactor_core.http import Reply


class GitHubApi(ForgeApi):
    """GitHub's REST API."""

    name = "GitHub"
    token_needs = 'the permissions "Pull requests: write" and "Contents: read", or the scope "repo"'
    max_title_length = 256
    # GitHub counts 65,536 characters, and each is four bytes in this encoding.
    max_body_size = 4 * 65_536
    body_encoding = "utf-32-le"

    async def find(self, *, known_open: bool) -> str | None:
        wanted = self.wanted
        if known_open:
            # The filter by head misses pull requests in a fork that has the same owner as its parent.
            query = {"state": "open"}
        else:
            # The URL of a repository that has moved still works, but the filter needs the new owner.
            owner = self.parse(await self.request("GET", ""))["owner"]["login"]
            query = {"state": "all", "head": f"{owner}:{wanted.head}"}
        closed = None
        async for pull in self.items("/pulls", base=wanted.base, per_page=100, **query):
            head = pull["head"]
            # A fork that was deleted leaves no "repo".
            if (
                head["ref"] == wanted.head
                and head["repo"]
                and head["repo"]["id"] == pull["base"]["repo"]["id"]
            ):
                if pull["state"] == "open":
                    return str(pull["html_url"])
                if head["sha"] == wanted.commit:
                    closed = closed or str(pull["html_url"])
        return closed

    async def create(self) -> str:
        wanted = self.wanted
        fields = {"head": wanted.head, "base": wanted.base, "title": self.title(), "body": self.body()}
        reply = await self.request("POST", "/pulls", {**fields, "draft": wanted.draft})
        if reply.status == 422:
            self._raise_known_refusal(reply.text)
        return str(self.parse(reply)["html_url"])

    def is_rate_limit(self, reply: Reply) -> bool:
        if reply.status == 403 and (
            reply.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in reply.headers
        ):
            return True
        return reply.status == 429 or bool(re.search("rate limit|submitted too quickly", reply.text))

    def _raise_known_refusal(self, text: str) -> None:
        if "A pull request already exists" in text:
            raise self.already_open()
        if re.search(r'"field":\s*"base"', text):
            raise self.unknown_base()
        if re.search(r'"field":\s*"head"', text):
            raise self.branch_not_visible()
        if "Draft pull requests are not supported" in text:
            raise Repairable(
                f"GitHub offers no drafts in {self.forge.project}; leave out publish.pull_request.draft"
            )
        if "not all refs are readable" in text:
            raise Repairable(f"GitHub does not let the token read the branches; give it {self.token_needs}")
        if "No commits between" in text:
            raise Repairable(
                f'"{self.wanted.base}" already has every commit of "{self.wanted.head}"; '
                "check publish.pull_request.base"
            )
