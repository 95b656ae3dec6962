"""Pull requests on Gitea and Forgejo."""

from urllib.parse import quote

from executor.workspace.pull_requests.api import ForgeApi


class GiteaApi(ForgeApi):
    """Gitea's API, version 1, which Forgejo has too."""

    name = "Gitea"
    token_needs = 'the scope "write:repository"'
    # Gitea counts a wide letter as two, and then cuts the title further, with the same mark.
    max_title_length = 255
    # Gitea sets no limit, but nginx, which often stands before it, refuses a request of over 1 MiB.
    max_body_size = 900_000

    async def find(self, *, known_open: bool) -> str | None:
        wanted = self.wanted
        # The list has no filter by head, and may be very long. This call gives only one of the pull
        # requests for these branches, but it shows that there is none, which is the usual case.
        by_branches = f"/pulls/{quote(wanted.base, safe='')}/{quote(wanted.head, safe='')}"
        if not known_open and await self.get_or_none(by_branches) is None:
            return None
        for state in ("open", "closed"):
            async for pull in self.items("/pulls", state=state, base_branch=wanted.base, limit=50):
                head, base = pull["head"], pull["base"]
                # "label" keeps the name of a deleted branch. Older versions ignore the filter by base.
                branches = (head["label"], base["label"], head["repo_id"])
                if branches != (wanted.head, wanted.base, base["repo_id"]):
                    continue
                # In older versions, the "sha" of a closed one moves on with its branch. Its ref does not.
                if state == "open" or await self._commit_of(f"pull/{pull['number']}/head") == wanted.commit:
                    return str(pull["html_url"])
        return None

    async def create(self) -> str:
        wanted = self.wanted
        title = self.title("WIP: " if wanted.draft else "")
        fields = {"head": wanted.head, "base": wanted.base, "title": title, "body": self.body()}
        reply = await self.request("POST", "/pulls", fields)
        if reply.status == 409:
            raise self.already_open()
        if reply.status == 404:
            # The same answer stands for an unknown repository, base or head.
            self.parse(await self.request("GET", "/pulls?limit=1"))
            if await self._commit_of(f"heads/{wanted.base}") is None:
                raise self.unknown_base()
            raise self.branch_not_visible()
        return str(self.parse(reply)["html_url"])

    async def _commit_of(self, ref: str) -> str | None:
        # The answer holds every ref whose name starts like this.
        found = await self.get_or_none(f"/git/refs/{quote(ref)}") or []
        return next((str(each["object"]["sha"]) for each in found if each["ref"] == f"refs/{ref}"), None)
