"""Runs git against the repository that `workspace.repo` names. Only this git has the owner's credentials."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from executor.workspace.config import without_credentials
from executor.workspace.files import printable
from executor.workspace.git import NO_SCRIPTS, complaint, git_variables
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.services import Services

REMOTE_NAME = "reactor-workspace"
"""Not "origin", for which the owner's own settings may hold refspecs or another address."""

_TIMEOUT = 1800
_MAX_CAUSE_LENGTH = 1000
_IS_URL = re.compile(r"\w[\w+.-]*://|[^/]+:")
_WEB_LOGIN = re.compile(r"(https?://)([^/:]*):([^/]+)@([^/@]*)(?=/|$)", re.IGNORECASE)
_SLASH_IN_PASSWORD = re.compile(r"https?://[^/@]*:[^/@]*/.*@", re.IGNORECASE)
_GIVE_LOGIN = (
    '!f() { test "$1" != get || '
    'printf "username=%s\\npassword=%s\\n" "$REACTOR_GIT_USER" "$REACTOR_GIT_PASSWORD"; }; f'
)
_NO_SUCH_REF = re.compile(r"couldn't find remote ref|not our ref|unadvertised object")
_OUTAGE = re.compile(
    r"could not resolve|failed to connect|couldn't connect|connection (refused|reset|timed out|closed)"
    r"|timed out|network is unreachable|no route to host|early eof|hung up unexpectedly|empty reply"
    r"|unexpected disconnect|(recv|send) failure|non-properly terminated|unexpected eof|cannot lock ref"
    r"|(error:|http) (408|429|5\d\d)",
    re.IGNORECASE,
)
# After some of these git also says that the other end hung up, as it does in an outage.
_REFUSAL = re.compile(r"(error:|http) 4(?!08|29)\d\d|permission denied|exists; cannot create", re.IGNORECASE)


class UnknownRef(Repairable):
    """The repository does not have the ref or the commit that was asked for."""


class PushRejected(Repairable):
    """The branch has commits that the pushed commit lacks."""


class Remote:
    """A repository at a URL or a path. Relative paths start from `base`."""

    def __init__(self, url: str, base: Path, services: Services) -> None:
        if not (url := url.strip()):
            raise Repairable("workspace.repo came out empty; set it to the URL or the path of a repository")
        if _SLASH_IN_PASSWORD.match(url):
            raise Repairable("workspace.repo is not a valid URL; write a slash in its password as %2F")
        if not _IS_URL.match(url):
            url = str((base / Path(url).expanduser()).resolve())
        self.shown_url = without_credentials(url)
        self._services = services
        self._variables = self._variables_for(url)

    async def run(self, repository: Path, *arguments: str, env: Mapping[str, str] = {}) -> bytes:
        """Git's output, in a repository of Reactor's own. The arguments name the remote as `REMOTE_NAME`."""
        done = await self._services.processes.run(
            ["git", *NO_SCRIPTS, *arguments],
            cwd=repository,
            env={**git_variables(), **env, **self._variables, "GIT_DIR": str(repository)},
            timeout=_TIMEOUT,
        )
        if done.exit_code:
            raise self._failure(arguments[0], complaint(done.stderr))
        return done.stdout

    def _variables_for(self, url: str) -> dict[str, str]:
        settings, variables = [], {}
        if login := _WEB_LOGIN.match(url):
            scheme, user, password, host = login.groups()
            self._services.environment.protect(unquote(password))
            # Git would show it in the list of processes, and hand it to the owner's helpers to store.
            url = self.shown_url
            settings = [("credential.helper", ""), (f"credential.{scheme}{host}.helper", _GIVE_LOGIN)]
            variables = {"REACTOR_GIT_USER": unquote(user), "REACTOR_GIT_PASSWORD": unquote(password)}
        settings.append((f"remote.{REMOTE_NAME}.url", url))
        for index, (key, value) in enumerate(settings):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables | {"GIT_CONFIG_COUNT": str(len(settings))}

    def _failure(self, command: str, said: str) -> Failure:
        cause = printable(self._services.environment.redact(without_credentials(said)))
        message = f"git {command} failed for {self.shown_url}: {cause[:_MAX_CAUSE_LENGTH]}"
        if "[rejected]" in cause:
            return PushRejected(f"{message}; Reactor never forces a push, so choose another publish.branch")
        if command == "fetch" and _NO_SUCH_REF.search(cause):
            return UnknownRef(message)
        if _OUTAGE.search(cause) and not _REFUSAL.search(cause):
            return Transient(message)
        if "[remote rejected]" in cause:
            return Repairable(f"{message}; check publish.branch, and the repository's rules for pushes")
        return Repairable(f"{message}; see that the daemon's user can reach it with git, without being asked")
