"""Opens pull requests on GitHub, GitLab, Gitea and Forgejo."""

from executor.workspace.pull_requests.api import PullRequest
from executor.workspace.pull_requests.forge import Forge, ForgeKind, find_forge
from executor.workspace.pull_requests.opening import open_pull_request

__all__ = ["Forge", "ForgeKind", "PullRequest", "find_forge", "open_pull_request"]
