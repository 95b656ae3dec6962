"""Merge requests on GitLab, also self-hosted."""

import re
from urllib.parse import quote

from executor.workspace.pull_requests.api import ForgeApi

# A line such as "/merge" or "/label ~bug". A path such as "/usr/bin/git" is none.
_QUICK_ACTION = re.compile(r"^(?=/[\w-]+(?:\s|$))", re.MULTILINE)


class GitLabApi(ForgeApi):
    """GitLab's REST API, version 4."""

    name = "GitLab"
    token_needs = 'the scope "api" and at least the role Developer'
    max_title_length = 255
    # Older versions allow this many characters, and newer ones 1 MiB.
    max_body_size = 1_000_000

    @property
    def project_path(self) -> str:
        return f"/projects/{quote(self.forge.project, safe='')}"

    async def find(self, *, known_open: bool) -> str | None:
        wanted = self.wanted
        closed = None
        async for pull in self.items(
            "/merge_requests", state="all", source_branch=wanted.head, target_branch=wanted.base, per_page=100
        ):
            if pull["source_project_id"] == pull["target_project_id"]:
                # It is "locked" while it is being merged.
                if pull["state"] in ("opened", "locked"):
                    return str(pull["web_url"])
                if pull["sha"] == wanted.commit:
                    closed = closed or str(pull["web_url"])
        return closed

    async def create(self) -> str:
        wanted = self.wanted
        # Before version 19, GitLab accepts a merge request for branches that do not exist.
        if not await self._has_branch(wanted.base):
            raise self.unknown_base()
        if not await self._has_branch(wanted.head):
            raise self.branch_not_visible()
        fields = {
            "source_branch": wanted.head,
            "target_branch": wanted.base,
            "title": self.title("Draft: " if wanted.draft else ""),
            "description": self.body(),
        }
        reply = await self.request("POST", "/merge_requests", fields)
        if reply.status == 409 and "already exists" in reply.text:
            raise self.already_open()
        if reply.status == 400 and "source_branch" in reply.text and "does not exist" in reply.text:
            raise self.branch_not_visible()
        return str(self.parse(reply)["web_url"])

    def escape(self, body: str) -> str:
        """Markdown hides the backslash. Code blocks get one too, since versions differ on where these end."""
        # GitLab drops carriage returns before it looks for commands.
        return _QUICK_ACTION.sub(r"\\", re.sub(r"\r\n?", "\n", body).strip())

    async def _has_branch(self, branch: str) -> bool:
        return await self.get_or_none(f"/repository/branches/{quote(branch, safe='')}") is not None
