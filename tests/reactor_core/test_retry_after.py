"""How long a server asks to wait, and the failure that carries it."""

import pytest

from reactor_core.errors import Repairable, Transient
from reactor_core.http import failure_for_status, parse_retry_after

NOW = 1_800_000_000  # 15 January 2027, 08:00 UTC


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "9999999999"}, 86400),
        ({"retry-after": "Fri, 15 Jan 2027 08:00:30 GMT"}, 30),
        ({"retry-after": "Fri, 15 Jan 2027 05:00:30 GMT", "date": "Fri, 15 Jan 2027 05:00:00 GMT"}, 30),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(NOW + 90)}, 90),
        ({"ratelimit-remaining": "0", "ratelimit-reset": "45"}, 45),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(NOW + 90), "retry-after": "5"}, 5),
        ({"x-ratelimit-remaining": "7", "x-ratelimit-reset": str(NOW + 90)}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_the_wait_that_headers_ask_for(headers, seconds):
    assert parse_retry_after(headers, NOW) == seconds


@pytest.mark.parametrize(
    ("status", "headers", "kind", "seconds"),
    [
        (429, {"retry-after": "10"}, Transient, 10),
        (503, {}, Transient, None),
        (403, {"retry-after": "60"}, Transient, 60),
        (403, {"x-ratelimit-remaining": "41"}, Repairable, None),
        (404, {"retry-after": "10"}, Repairable, None),
    ],
)
def test_a_failure_carries_the_wait(status, headers, kind, seconds):
    failure = failure_for_status(status, "refused", headers)
    assert (type(failure), failure.retry_after) == (kind, seconds)
