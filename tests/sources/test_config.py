import subprocess
import sys
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from tests.support.feed import source


@pytest.mark.parametrize(
    ("keys", "words", "most_per_day"),
    [
        ({"kind": "cron", "every": "1h"}, "the schedule comes due, every 1h", 24),
        (
            {"kind": "cron", "cron": "0 9 * * *", "timezone": "Asia/Tokyo"},
            "the schedule comes due, at 09:00 every day (Asia/Tokyo)",
            1,
        ),
        ({"kind": "cron", "at": "2030-01-01 09:00"}, "the time is 2030-01-01 09:00", 1),
        ({"kind": "http-poll", "url": "https://me:pw@a.test/b"}, "https://a.test/b is read, every 1m", 1440),
        ({"kind": "command", "run": ["df", "-h"], "every": "12h"}, "`df -h` is run, every 12h", 2),
        ({"kind": "command", "run": "dmesg -w", "stream": True}, "`dmesg -w` prints a line", None),
        ({"kind": "file-watch", "path": "in/*.csv"}, "a file matching in/*.csv is created or modified", None),
        ({"kind": "file-watch", "path": "a", "changes": "Deleted"}, "a is deleted", None),
        ({"kind": "file-watch", "path": "a.log", "tail": True}, "a line is added to a.log", None),
        ({"kind": "webhook", "path": "/a//b/"}, "a request with the token arrives at /hooks/a/b", None),
        (
            {"kind": "webhook", "path": "/hooks/a", "auth": "none"},
            "a request from anyone arrives at /hooks/a",
            None,
        ),
        ({"kind": "run", "rule": "a"}, 'a run of "a" ends as succeeded', None),
        (
            {"kind": "run", "rule": "a", "status": ["failed", "blocked"]},
            'a run of "a" ends as failed or blocked',
            None,
        ),
    ],
)
def test_a_source_describes_itself_and_loads_back_from_its_dump(keys, words, most_per_day):
    config = source(**keys)
    assert config.describe() == words
    assert config.most_per_day(ZoneInfo("UTC")) == most_per_day
    assert source(**config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "run", "rule": "a", "status": "success"}, 'did you mean "succeeded"'),
        ({"kind": "run", "rule": "a", "status": []}, "at least one"),
        ({"kind": "http-poll", "url": "a.test"}, "http://"),
        ({"kind": "http-poll", "url": "http://a.test/{{ payload.x }}"}, 'only "env"'),
        ({"kind": "http-poll", "url": "http://a.test", "headers": {"a": "{{ run.id }}"}}, 'only "env"'),
        ({"kind": "http-poll", "url": "http://a.test", "every": 5, "cron": "@daily"}, "not both"),
        ({"kind": "http-poll", "url": "http://a.test", "select": "a[["}, "not a CSS selector"),
        ({"kind": "http-poll", "url": "http://a.test", "each": True}, 'add "select"'),
        ({"kind": "command", "run": ["echo", "{{ meta.x }}"]}, 'only "env"'),
        ({"kind": "command", "run": "x", "stream": True, "every": 5}, "runs all the time"),
        ({"kind": "file-watch", "path": " "}, "give the path"),
        ({"kind": "file-watch", "path": "{{ env.HOME }}/a"}, "no templates"),
        ({"kind": "file-watch", "path": "{a,b}" * 20}, "at most 100"),
        ({"kind": "file-watch", "path": "a", "changes": ["modify"]}, 'did you mean "modified"'),
        ({"kind": "file-watch", "path": "a", "tail": True, "changes": "deleted"}, "takes no"),
        ({"kind": "webhook", "path": "http://a.test/hooks/b"}, "not a hook path"),
        ({"kind": "webhook", "auth": None}, "auth: none"),
        ({"kind": "webhook", "auth": {"kind": "githb", "secret": "s"}}, 'did you mean "github"'),
        ({"kind": "webhook", "auth": "github"}, "secret"),
        ({"kind": "webhook", "auth": {"kind": "github", "secret": " "}}, "secret is empty"),
    ],
)
def test_bad_keys_are_refused_with_the_fix(keys, message):
    with pytest.raises(ValidationError, match=message):
        source(**keys)


def test_loading_every_kind_imports_no_heavy_library():
    script = "import sys, sources.base as b; [b.SOURCES[k] for k in b.SOURCES.built_in]; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heavy = {"httpx", "aiohttp", "jinja2", "watchfiles", "feedparser", "selectolax", "yaml"}
    assert set(done.stdout.split()) & {*heavy, "sources.http_poll"} == {"sources.http_poll"}
