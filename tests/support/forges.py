"""Loopback stand-ins for the pull request APIs of GitHub and GitLab.

with FakeGitHub() as github:
    repo = github.create_repo("widget", git_dir=bare_repository)
    ...  # github.api_url, github.token, repo.pull_requests()
"""

import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.http_server import HttpServer, Response


@dataclass(kw_only=True)
class Pull:
    """A pull request, in the same words for every forge."""

    url: str
    head: str
    base: str
    commit: str | None
    title: str = "Other"
    body: str = ""
    draft: bool = False
    state: str = "open"
    """Or "closed", or "merged"."""
    from_fork: bool = False
    quick_actions: list[str] = field(default_factory=list)
    """The commands of the body that GitLab would have run."""


class FakeRepo:
    """A repository of a stand-in. Its branches are those of `git_dir`, or else those that `push` makes up."""

    def __init__(self, project, pulls_url, git_dir):
        self.project = project
        self._pulls_url = pulls_url
        self._git_dir = git_dir
        self._branches = {"main": os.urandom(20).hex()}
        self._pulls = []

    def tip(self, branch):
        if self._git_dir is None:
            return self._branches.get(branch)
        command = ["git", "-C", self._git_dir, "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

    def push(self, branch):
        self._branches[branch] = os.urandom(20).hex()
        return self._branches[branch]

    def delete_branch(self, branch):
        del self._branches[branch]

    def add_pull_request(self, head, base="main", **fields):
        """Opens one as another person would, and returns its URL."""
        url = f"{self._pulls_url}/{len(self._pulls) + 1}"
        self._pulls.append(Pull(url=url, head=head, base=base, commit=self.tip(head), **fields))
        return url

    def close_pull_request(self, url):
        self._find(url).state = "closed"

    def merge_pull_request(self, url):
        self._find(url).state = "merged"

    def pull_requests(self):
        """All of them, the oldest first. Only an open one follows its branch."""
        for pull in self._pulls:
            if pull.state == "open" and not pull.from_fork:
                pull.commit = self.tip(pull.head) or pull.commit
        return list(self._pulls)

    def _find(self, url):
        return next(pull for pull in self.pull_requests() if pull.url == url)


class FakeForge:
    """What both stand-ins share.

    `intercept` may be set to a function that sees each request first. It returns a Response, or None to
    let the stand-in answer. `answer(request)` gives the usual answer.
    """

    token = "token-that-may-write"
    read_only_token = "token-that-may-read"

    def __init__(self, *, page_size=100):
        self.intercept = None
        self.repos = {}
        self._page_size = page_size
        self._lock = threading.Lock()
        self._server = HttpServer(lambda each: (self.intercept and self.intercept(each)) or self.answer(each))
        self.url = self._server.url
        self.api_url = self.url + self.api_path
        self.requests = self._server.requests

    def create_repo(self, name, *, owner="acme", git_dir=None):
        project = f"{owner}/{name}"
        self.repos[project] = FakeRepo(project, f"{self.url}/{project}/{self.web_path}", git_dir)
        return self.repos[project]

    def answer(self, request):
        url = urlsplit(request.path)
        if not url.path.startswith(f"{self.api_path}/"):
            return Response(404, "<html>Not found</html>")
        if request.method == "POST" and request.headers.get("content-type") != "application/json":
            return Response(415)
        with self._lock:
            return self._route(request, url.path.removeprefix(self.api_path), dict(parse_qsl(url.query)))

    def close(self):
        self._server.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _page(self, items, path, query, default_size):
        size, page = min(int(query.get("per_page", default_size)), self._page_size), int(query.get("page", 1))
        link = f'<{self.api_url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"link": link} if page * size < len(items) else {}
        return Response(json=items[::-1][(page - 1) * size : page * size], headers=headers)


class FakeGitHub(FakeForge):
    """GitHub Enterprise Server, whose API differs from github.com's only in its address."""

    kind, api_path, web_path = "github", "/api/v3", "pull"

    def _route(self, request, path, query):
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme not in ("Bearer", "token") or token not in (self.token, self.read_only_token):
            return Response(401, json={"message": "Bad credentials"})
        match = re.fullmatch(r"/repos/([^/]+/[^/]+)(/pulls)?", path)
        if not match or not (repo := self.repos.get(match[1])):
            return Response(404, json={"message": "Not Found"})
        owner = repo.project.partition("/")[0]
        if not match[2]:
            return Response(json={"id": 1, "full_name": repo.project, "owner": {"login": owner}})
        if request.method == "GET":
            return self._list([self._json(pull, owner) for pull in repo.pull_requests()], path, query)
        if token != self.token:
            return Response(403, json={"message": "Resource not accessible by personal access token"})
        return self._create(repo, owner, request.json)

    def _list(self, items, path, query):
        items = [each for each in items if query.get("state", "open") in ("all", each["state"])]
        items = [each for each in items if query.get("base") in (None, each["base"]["ref"])]
        # GitHub ignores a head that names no owner.
        if ":" in query.get("head", ""):
            items = [each for each in items if each["head"]["label"] == query["head"]]
        return self._page(items, path, query, 30)

    def _create(self, repo, owner, fields):
        head, base = fields["head"].removeprefix(f"{owner}:"), fields["base"]
        title, body = fields["title"], fields.get("body", "")
        branches = (("base", base), ("head", head))
        errors = [{"field": name, "code": "invalid"} for name, branch in branches if not repo.tip(branch)]
        for name, text, limit in (("title", title, 256), ("body", body, 65536)):
            if len(text) > limit:
                message = f"{name} is too long (maximum is {limit} characters)"
                errors.append({"field": name, "code": "custom", "message": message})
        if not title.strip():
            errors.append({"field": "title", "code": "missing_field"})
        if _is_open(repo, head, base):
            errors.append({"code": "custom", "message": f"A pull request already exists for {owner}:{head}."})
        if not errors and repo.tip(head) == repo.tip(base):
            errors.append({"code": "custom", "message": f"No commits between {base} and {head}"})
        if errors:
            errors = [{"resource": "PullRequest", **error} for error in errors]
            return Response(422, json={"message": "Validation Failed", "errors": errors})
        repo.add_pull_request(head, base, title=title, body=body, draft=fields.get("draft", False))
        return Response(201, json=self._json(repo.pull_requests()[-1], owner))

    def _json(self, pull, owner):
        # A fork may have the same owner as its parent, so only the id tells them apart.
        head = {"label": f"{owner}:{pull.head}", "ref": pull.head, "sha": pull.commit}
        return {
            "html_url": pull.url,
            "state": "open" if pull.state == "open" else "closed",
            "head": head | {"repo": {"id": 2 if pull.from_fork else 1}},
            "base": {"ref": pull.base, "repo": {"id": 1}},
        }


class FakeGitLab(FakeForge):
    """GitLab before version 19, which does not check that the branches of a merge request exist."""

    kind, api_path, web_path = "gitlab", "/api/v4", "-/merge_requests"
    _QUICK_ACTION = re.compile(r"^/(merge|close|approve|label|assign)(?: .*)?\s*$", re.I | re.M)

    def _route(self, request, path, query):
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        token = request.headers.get("private-token", bearer)
        if token not in (self.token, self.read_only_token):
            return Response(401, json={"message": "401 Unauthorized"})
        match = re.fullmatch(r"/projects/([^/]+)/(?:merge_requests|repository/branches/([^/]+))", path)
        if not match:
            return Response(404, json={"error": "404 Not Found"})
        if not (repo := self.repos.get(unquote(match[1]))):
            return Response(404, json={"message": "404 Project Not Found"})
        if match[2]:
            if commit := repo.tip(unquote(match[2])):
                return Response(json={"name": unquote(match[2]), "commit": {"id": commit}})
            return Response(404, json={"message": "404 Branch Not Found"})
        if request.method == "GET":
            items = [self._json(pull) for pull in repo.pull_requests()]
            items = [each for each in items if query.get("state", "all") in ("all", each["state"])]
            for name in ("source_branch", "target_branch"):
                items = [each for each in items if query.get(name) in (None, each[name])]
            return self._page(items, path, query, 20)
        if token != self.token:
            return Response(403, json={"error": "insufficient_scope", "scope": "api"})
        return self._create(repo, request.json)

    def _create(self, repo, fields):
        head, base, title = fields["source_branch"], fields["target_branch"], fields["title"]
        body = fields.get("description", "").replace("\r", "")
        if not 0 < len(title.strip()) <= 255:
            return Response(400, json={"message": {"title": ["is blank or too long"]}})
        if len(body.encode()) > 1 << 20:
            return Response(400, json={"message": {"description": ["is too long"]}})
        if _is_open(repo, head, base):
            message = "Another open merge request already exists for this source branch: !1"
            return Response(409, json={"message": [message]})
        repo.add_pull_request(
            head,
            base,
            title=title,
            body=self._QUICK_ACTION.sub("", body).rstrip(),
            draft=title.lower().startswith(("draft:", "[draft]", "(draft)")),
            quick_actions=self._QUICK_ACTION.findall(body),
        )
        return Response(201, json=self._json(repo.pull_requests()[-1]))

    def _json(self, pull):
        return {
            "web_url": pull.url,
            "state": "opened" if pull.state == "open" else pull.state,
            "source_branch": pull.head,
            "target_branch": pull.base,
            "sha": pull.commit,
            "source_project_id": 2 if pull.from_fork else 1,
            "target_project_id": 1,
        }


def _is_open(repo, head, base):
    pulls = repo.pull_requests()
    return any(
        (each.head, each.base, each.state, each.from_fork) == (head, base, "open", False) for each in pulls
    )
