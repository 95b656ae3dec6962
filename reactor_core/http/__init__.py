"""The one way that Reactor makes HTTP requests."""

from reactor_core.http.client import HttpClient
from reactor_core.http.reply import Reply, failure_for_status

__all__ = ["HttpClient", "Reply", "failure_for_status"]
