"""The one way that Reactor makes HTTP requests."""

from reactor_core.http.client import HttpClient
from reactor_core.http.failures import NeverConnected, failure_for_status
from reactor_core.http.reply import Reply
from reactor_core.http.retry_after import parse_retry_after

__all__ = ["HttpClient", "NeverConnected", "Reply", "failure_for_status", "parse_retry_after"]
