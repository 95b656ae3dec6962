"""Works out, from a repository's URL, which forge holds it and where that forge's API is."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from reactor_core.errors import InvalidInput

ForgeKind = Literal["github", "gitlab", "gitea"]

_API_PATHS: dict[ForgeKind, str] = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
_KNOWN_HOSTS: dict[str, tuple[ForgeKind, str]] = {
    "github.com": ("github", "https://api.github.com"),
    "ssh.github.com": ("github", "https://api.github.com"),
    "gitlab.com": ("gitlab", "https://gitlab.com/api/v4"),
    "altssh.gitlab.com": ("gitlab", "https://gitlab.com/api/v4"),
    "codeberg.org": ("gitea", "https://codeberg.org/api/v1"),
    "gitea.com": ("gitea", "https://gitea.com/api/v1"),
}
_WEB_SCHEMES = ("http", "https")
# As in git, a colon before the first slash makes it an SSH address and not a local path.
_SCP_LIKE = re.compile(r"(?:[^/]*@)?(?P<host>\[[^/]+\]|[^:/]+):(?P<path>.*)")
_SET_KIND = "set publish.pull_request.kind to github, gitlab or gitea (also for Forgejo)"
_SET_API_URL = "set publish.pull_request.api_url to an address like https://git.example.com/api/v1"


@dataclass(frozen=True, slots=True)
class Forge:
    """A server that hosts git repositories, and one repository on it."""

    kind: ForgeKind
    api_url: str
    """Without a slash at the end."""
    project: str
    """Such as "acme/widget". On GitLab it includes the subgroups."""


@dataclass(frozen=True, slots=True)
class _Remote:
    """A repository's URL without its credentials. A local path has no host."""

    host: str | None
    web_origin: str | None
    """The scheme, host and port, if the URL is http or https."""
    parts: list[str]


def find_forge(repo_url: str, kind: ForgeKind | None, api_url: str | None) -> Forge:
    """Fills in what the rule left out. No message shows any part of a URL, which may hold a password."""
    remote = _parse_remote(repo_url)
    if remote.host is None and not (kind and api_url):
        fixes = [fix for fix, given in ((_SET_KIND, kind), (_SET_API_URL, api_url)) if not given]
        raise InvalidInput(f"the repository is a local path, which names no forge; {', and '.join(fixes)}")
    known_kind, known_api_url = _KNOWN_HOSTS.get((remote.host or "").removeprefix("www."), (None, None))
    kind = kind or known_kind
    if kind is None:
        raise InvalidInput(f"the repository's host does not show which forge it runs; {_SET_KIND}")
    if api_url:
        api_url = _checked_api_url(api_url)
    elif known_kind not in (None, kind):
        raise InvalidInput(
            f"the repository's host runs {known_kind}, not {kind}; leave out publish.pull_request.kind"
        )
    else:
        api_url = known_api_url or _default_api_url(remote, kind)
    return Forge(kind, api_url, _project(remote, kind, api_url))


def _parse_remote(repo_url: str) -> _Remote:
    host, web_origin, path = None, None, repo_url
    if "://" in repo_url:
        url = _split(repo_url)
        # A password with a plain slash in it ends up in the path.
        if url is None or (url.scheme != "file" and (not url.hostname or "@" in url.path)):
            raise InvalidInput(
                "the repository's URL is not valid; write it like https://example.com/acme/widget.git, "
                "and percent-encode the special characters of a password"
            )
        path = unquote(url.path)
        if url.hostname and url.scheme != "file":
            host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
        if url.scheme in _WEB_SCHEMES:
            web_origin = f"{url.scheme}://{host}{f':{url.port}' if url.port else ''}"
    elif match := _SCP_LIKE.fullmatch(repo_url):
        host, path = match["host"].lower(), match["path"]
    parts = path.rstrip("/").removesuffix(".git").split("/")
    return _Remote(host, web_origin, [part for part in parts if part not in ("", ".")])


def _split(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        return None if parts.port == 0 else parts
    except ValueError:
        return None


def _checked_api_url(api_url: str) -> str:
    url = _split(api_url)
    if not url or url.scheme not in _WEB_SCHEMES or not url.hostname or re.search("[@?#]", api_url):
        raise InvalidInput(f"the API needs an http(s) URL with no password or query; {_SET_API_URL}")
    return api_url.rstrip("/")


def _default_api_url(remote: _Remote, kind: ForgeKind) -> str:
    if kind == "github" and remote.host and remote.host.endswith(".ghe.com"):
        return f"https://api.{remote.host}"
    # Only a web URL shows a sub-path. On GitLab, a sub-path cannot be told from a group.
    sub_path = remote.parts[:-2] if remote.web_origin and kind != "gitlab" else []
    return "/".join([remote.web_origin or f"https://{remote.host}", *sub_path]) + _API_PATHS[kind]


def _project(remote: _Remote, kind: ForgeKind, api_url: str) -> str:
    parts = remote.parts
    if kind != "gitlab" or remote.host is None:
        parts = parts[-2:]
    elif remote.web_origin:
        sub_path = urlsplit(api_url).path.removesuffix(_API_PATHS[kind]).split("/")[1:]
        if parts[: len(sub_path)] == sub_path:
            parts = parts[len(sub_path) :]
    if len(parts) < 2 or ".." in parts:
        raise InvalidInput("workspace.repo must end in an owner and a name, such as acme/widget")
    return "/".join(parts)
