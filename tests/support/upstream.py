"""A bare repository for rules to clone, and a loopback server that offers it over HTTP with a password."""

import base64
import os
import subprocess
from urllib.parse import quote

from tests.support.http_server import HttpServer, Response

_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class Upstream:
    """`folder/acme/widget.git`, whose default branch is `main`. With `files`, that has a first commit."""

    def __init__(self, folder, files=None):
        self.root = folder
        self.path = folder / "acme" / "widget.git"
        self.path.mkdir(parents=True)
        self.git("init", "-q", "--bare", "--template=", "-b", "main")
        if files:
            self.commit("main", files, parent=None)

    def git(self, *arguments, stdin=None):
        command = ["git", "--git-dir", self.path, *arguments]
        return subprocess.run(command, input=stdin, env=_ENV, capture_output=True, check=True).stdout.decode()

    def commit(self, ref, files, parent="main"):
        """Writes the files on top of the branch `parent`, and returns the commit."""
        ref = ref if ref.startswith("refs/") else f"refs/heads/{ref}"
        lines = [
            f"commit {ref}",
            "mark :1",
            "committer Acme <acme@example.com> 1800000000 +0000",
            "data 4\nWork",
        ]
        lines += [f"from refs/heads/{parent}^0"] * bool(parent)
        for name, text in files.items():
            lines += [f"M 100644 inline {name}", f"data {len(text.encode())}\n{text}"]
        script = "\n".join([*lines, "", "get-mark :1", ""])
        return self.git("fast-import", "--quiet", "--force", stdin=script.encode()).strip()

    def branches(self):
        listed = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())

    def files(self, branch):
        names = self.git("ls-tree", "-r", "-z", "--name-only", branch).split("\0")[:-1]
        return {name: self.git("cat-file", "blob", f"{branch}:{name}") for name in names}


class GitServer(HttpServer):
    """Git's own HTTP back end. `intercept` may be set as for the stand-ins of the forges."""

    user, password = "acme", "the/owner's p@ssword"

    def __init__(self, upstream):
        super().__init__(lambda each: (self.intercept and self.intercept(each)) or self.answer(each))
        self.intercept = None
        self._root = upstream.root
        self.repo_url = f"{self.url}/acme/widget.git"
        self.url_with_password = self.repo_url.replace(
            "//", f"//{self.user}:{quote(self.password, safe='')}@"
        )

    def answer(self, request):
        login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {login}":
            return Response(401, headers={"www-authenticate": 'Basic realm="git"'})
        path, _, query = request.path.partition("?")
        env = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in request.headers.items()}
        env |= {"GIT_PROJECT_ROOT": str(self._root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": self.user}
        env |= {"REQUEST_METHOD": request.method, "PATH_INFO": path, "QUERY_STRING": query}
        env |= {"CONTENT_TYPE": request.headers.get("content-type", "")}
        done = subprocess.run(
            ["git", "http-backend"], input=request.body, env=_ENV | env, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(int(headers.pop("Status", "200")[:3]), body, headers)
