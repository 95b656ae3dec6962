"""A real Gitea on loopback, with SQLite and no use of the network.

with Gitea(tmp_path / "gitea") as gitea:
    repo = gitea.create_repo("widget", {"README.md": "hello"}, branches={"fix": {"a.txt": "a"}})
    ...  # repo.clone_url, gitea.api_url, gitea.token, repo.pull_requests()
"""

import getpass
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx

from tests.support.daemon import eventually
from tests.support.forges import Pull

_PASSWORD = "a-password-for-tests"
_CONFIG = """\
RUN_USER = {run_user}
RUN_MODE = prod
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = {use_sub_path}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = MEMORY
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = {page_size}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[mirror]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    """The server, with one user."""

    user = "acme"

    def __init__(self, folder, *, sub_path="", page_size=50):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}{sub_path}"
        self.api_url = f"{self.url}/api/v1"
        self.token = self._process = None
        self._config = self.folder / "app.ini"
        settings = {"port": port, "url": self.url, "use_sub_path": bool(sub_path), "page_size": page_size}
        self._config.write_text(_CONFIG.format(run_user=getpass.getuser(), folder=self.folder, **settings))
        self._env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": getpass.getuser()}
        self._env |= {"GIT_CONFIG_NOSYSTEM": "1", "GOGC": "400"}
        self._client = httpx.Client(base_url=self.api_url, timeout=60, trust_env=False)

    def start(self):
        command = ["gitea", "--config", str(self._config)]
        log = self.folder / "gitea.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*command, "web"],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            eventually(lambda: self._answers(log), lambda: f"Gitea to start:\n{log.read_text()}")
            command += ["admin", "user", "create", "--admin", "--username", self.user]
            self._run([*command, "--password", _PASSWORD, "--email", "acme@example.com"], self.folder)
            self.token = self.create_token("all")
        except BaseException:
            self.close()
            raise
        return self

    def close(self):
        self._client.close()
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def api(self, method, path, **fields):
        """Calls the API with every permission, and returns the reply's JSON."""
        headers = {"authorization": f"token {self.token}"}
        reply = self._client.request(method, path, json=fields or None, headers=headers)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def create_token(self, *scopes):
        fields = {"name": os.urandom(8).hex(), "scopes": scopes}
        reply = self._client.post(f"/users/{self.user}/tokens", json=fields, auth=(self.user, _PASSWORD))
        return reply.raise_for_status().json()["sha1"]

    def create_repo(self, name, files=None, *, branches=None):
        """A private repository with `files` on main. `branches` maps names to the files that they add."""
        self.api("POST", "/user/repos", name=name, private=True, default_branch="main")
        repo = GiteaRepo(self, f"{self.user}/{name}")
        self._run(["git", "init", "-q", "-b", "main", str(repo.checkout)], self.folder)
        repo.commit("main", files or {"README.md": "Widget\n"})
        for branch, added in (branches or {}).items():
            repo.commit(branch, added)
        repo.git("push", "-q", "--all", repo.clone_url)
        eventually(lambda: not self.api("GET", f"/repos/{repo.project}")["empty"], "Gitea to see the push")
        return repo

    def _run(self, command, folder):
        done = subprocess.run(command, cwd=folder, env=self._env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def _answers(self, log):
        assert self._process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return self._client.get("/version").is_success


class GiteaRepo:
    """A repository on the server. Tests use it as they use a stand-in's `FakeRepo`."""

    def __init__(self, gitea, project):
        self._gitea = gitea
        self._path = f"/repos/{project}"
        self._branches = set()
        self.project = project
        self.clone_url = f"{gitea.url}/{project}.git".replace("://", f"://{gitea.user}:{gitea.token}@")
        self.checkout = gitea.folder / "checkouts" / project
        self.bare = gitea.folder / "data" / "gitea-repositories" / f"{project}.git"

    def git(self, *arguments):
        """Runs git in the tests' own checkout."""
        identity = ["-c", "user.name=Acme", "-c", "user.email=acme@example.com"]
        return self._gitea._run(["git", *identity, *arguments], self.checkout)

    def commit(self, branch, files):
        """Commits in the checkout only. A new branch starts from main."""
        if branch in self._branches:
            self.git("checkout", "-q", branch)
        elif self._branches:
            self.git("checkout", "-q", "-b", branch, "main")
        self._branches.add(branch)
        for name, text in files.items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "-m", f"Work on {branch}")
        return self.git("rev-parse", "HEAD")

    def push(self, branch, files=None):
        """Pushes a new commit to the branch, and returns its id."""
        commit = self.commit(branch, files or {f"{os.urandom(4).hex()}.txt": "new\n"})
        self.git("push", "-q", self.clone_url, branch)
        return commit

    def read(self, branch, name):
        """A file as the server has it, without white space at its ends."""
        return self.git("--git-dir", str(self.bare), "show", f"refs/heads/{branch}:{name}")

    def delete_branch(self, branch):
        self._gitea.api("DELETE", f"{self._path}/branches/{quote(branch)}")

    def add_pull_request(self, head, base="main", *, from_fork=False):
        """Opens one as another person would, and returns its URL."""
        if from_fork:
            owner = f"fork-{os.urandom(4).hex()}"
            self._gitea.api("POST", "/orgs", username=owner)
            self._gitea.api("POST", f"{self._path}/forks", organization=owner)
            head = f"{owner}:{head}"
        return self._gitea.api("POST", f"{self._path}/pulls", head=head, base=base, title="Other")["html_url"]

    def close_pull_request(self, url):
        self._gitea.api("PATCH", f"{self._path}/pulls/{url.rpartition('/')[2]}", state="closed")

    def merge_pull_request(self, url):
        path = f"{self._path}/pulls/{url.rpartition('/')[2]}"
        eventually(lambda: self._gitea.api("GET", path)["mergeable"], "Gitea to check the pull request")
        self._gitea.api("POST", f"{path}/merge", Do="merge")

    def pull_requests(self):
        """All of them, the oldest first."""
        found, page = [], 1
        while items := self._gitea.api("GET", f"{self._path}/pulls?state=all&limit=50&page={page}"):
            found, page = found + items, page + 1
        return [
            Pull(
                url=each["html_url"],
                head=each["head"]["label"],
                base=each["base"]["label"],
                commit=each["head"]["sha"],
                title=each["title"],
                body=each["body"],
                draft=each["draft"],
                state="merged" if each["merged"] else each["state"],
                from_fork=each["head"]["repo_id"] != each["base"]["repo_id"],
            )
            for each in sorted(found, key=lambda each: each["number"])
        ]
