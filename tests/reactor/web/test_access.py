import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import reactor
from reactor.home import Home
from reactor.permissions.browser_tokens import LINK, BrowserTokens
from reactor.settings import load_settings
from reactor.store.state import StateStore
from reactor_core.errors import InvalidInput
from reactor_core.origins import origin_of
from tests.support.daemon import Daemon

ALLOWED = "http://localhost:3000"
RULE = "{name: risky, source: {kind: webhook}, risk: high, actions: [{kind: log, text: hi}]}"
WEB = Path(reactor.__file__).parent / "web"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    running = Daemon(tmp_path_factory.mktemp("access"))
    yield running.start(RULE, env={"REACTOR_ALLOWED_ORIGINS": f"{ALLOWED}/ chrome-extension://abc"})
    running.kill()


def request_with_key(daemon, key, method, path, **headers):
    return daemon.request(method, f"/api/{path}", None, {"Authorization": f"Bearer {key}", **headers}, None)


def new_code(daemon):
    return daemon.api("POST", "sign-in-links")["url"].rpartition("/")[2]


def new_session(daemon):
    return request_with_key(daemon, new_code(daemon), "POST", "browser-session").json["key"]


def test_a_link_works_once_and_opens_nothing_by_itself(shared):
    code = shared.cli("open", "--no-browser").stdout.strip().rpartition("/")[2]
    assert request_with_key(shared, code, "GET", "rules").status == 401
    assert request_with_key(shared, code, "POST", "browser-session", Origin=ALLOWED).status == 403
    granted = request_with_key(shared, code, "POST", "browser-session")
    assert "set-cookie" not in granted.headers
    assert request_with_key(shared, granted.json["key"], "GET", "rules").status == 200
    assert request_with_key(shared, code, "POST", "browser-session").status == 401
    assert shared.request("POST", "/api/sign-in-links", token="agent").status == 403


def test_a_link_expires_and_only_the_newest_are_kept():
    writer = SimpleNamespace(put=lambda *_: None)
    links = BrowserTokens(StateStore(writer), "token", LINK)
    first = links.issue(1000)
    assert links.is_valid(first, 1119)
    assert not links.is_valid(first, 1120)
    later = [links.issue(1001) for _ in range(100)]
    assert not links.is_valid(first, 1001)
    assert all(links.is_valid(each, 1001) for each in later)


def test_a_session_is_stored_as_a_digest_and_ends_with_sign_out_or_a_new_token(daemon):
    kept, left = new_session(daemon.start()), new_session(daemon)
    widget = daemon.api("GET", "widget")["key"]
    request_with_key(daemon, left, "DELETE", "browser-session")
    daemon.restart()
    assert [request_with_key(daemon, key, "GET", "attention").status for key in (kept, left, widget)] == [
        200,
        401,
        200,
    ]
    assert not any(kept.encode() in file.read_bytes() for file in daemon.home.iterdir() if file.is_file())
    (daemon.home / "owner.token").unlink()
    daemon.restart()
    assert [request_with_key(daemon, key, "GET", "attention").status for key in (kept, widget)] == [401, 401]


def test_a_sessions_lesser_keys_do_one_thing_each_and_end_with_it(shared):
    def statuses(path):
        return [request_with_key(shared, each, "GET", path).status for each in (key, widget, sign_out)]

    key = new_session(shared)
    widget, sign_out = request_with_key(shared, key, "GET", "browser-session").json.values()
    request_with_key(shared, widget, "DELETE", "browser-session")
    assert statuses("attention") == [200, 200, 401]
    assert statuses("rules") == [200, 403, 401]
    assert statuses("browser-session") == [200, 401, 401]
    request_with_key(shared, sign_out, "DELETE", "browser-session")
    assert statuses("attention") == [401, 401, 401]


def test_a_session_is_refused_from_another_origin_or_host(shared):
    key = new_session(shared)
    assert request_with_key(shared, key, "GET", "rules", Origin=shared.url).status == 200
    for headers in ({"Origin": ALLOWED}, {"Origin": "null"}, {"Host": "rebound.example"}):
        assert request_with_key(shared, key, "GET", "rules", **headers).status == 403


def test_the_widgets_key_reads_a_little_and_an_allowed_origin_alone_reads_nothing(shared):
    run = shared.fire("risky", {"private": "in the payload"})
    key, open_to_it = shared.api("GET", "widget")["key"], set()
    for path, methods in shared.api("GET", "openapi.json")["paths"].items():
        if path in ("/api/events", "/hooks/{path}"):  # These are not operations.
            continue
        target = re.sub(r"\{\w+\}", "risky", path.replace("{id}", run)).removeprefix("/api/")
        for method in map(str.upper, methods):
            assert request_with_key(shared, "", method, target, Origin=ALLOWED).status in (401, 403)
            assert request_with_key(shared, "", method, target, Origin=shared.url).status == 401
            if (reply := request_with_key(shared, key, method, target)).status == 200:
                open_to_it.add(f"{method} {path}")
                assert b"in the payload" not in reply.body
    paths = ("attention", "activity", "widget/rules", "widget/runs", "widget/runs/{id}")
    assert open_to_it == {f"GET /api/{path}" for path in paths}
    assert shared.run(run)["status"] == "awaiting-approval"


def test_only_the_widgets_frame_may_be_framed_and_only_by_allowed_origins(shared):
    def policy(path):
        return shared.request("GET", path, token=None).headers["content-security-policy"]

    assert policy("/web/widget/frame.html").endswith(f"frame-ancestors {ALLOWED}")
    for path in ("/", "/web/index.html"):
        assert policy(path).startswith("default-src 'none'")
        assert policy(path).endswith("frame-ancestors 'none'")
        assert "unsafe" not in policy(path)


def test_only_versioned_files_are_kept_unchecked_and_nothing_beside_them_is_served(shared):
    tag = shared.request("GET", "/widget.js", token=None).headers["etag"]
    assert shared.request("GET", "/widget.js", None, {"If-None-Match": tag}, None).status == 304
    script = re.search(r'src="(.+?)"', shared.request("GET", "/", token=None).body.decode())[1]
    assert "immutable" in shared.request("GET", script, token=None).headers["cache-control"]
    assert shared.request("GET", "/web/main.js", token=None).headers["cache-control"] == "no-cache"
    for path in ("/web/../settings.py", "/web/%2e%2e/settings.py", "/web/", "/web/lib"):
        assert shared.request("GET", path, token=None).status == 404


@pytest.mark.parametrize(
    ("written", "origin"),
    [
        (" HTTP://LocalHost:3000/app ", "http://localhost:3000"),
        ("https://example.com:443", "https://example.com"),
        ("http://[::1]:8080", "http://[::1]:8080"),
        ("*", None),
        ("http://*.example.com", None),
        ("http://a; script-src *", None),
    ],
)
def test_an_allowed_origin_is_spelt_as_browsers_do_and_is_never_a_wildcard(written, origin):
    assert origin_of(written) == origin


@pytest.mark.parametrize("written", ["localhost:3000", "htp://localhost", "http://a:1,http://b:2", "*"])
def test_a_mistyped_origin_is_refused_by_name(written, tmp_path):
    with pytest.raises(InvalidInput, match=f'"allowed_origins" is wrong: "{re.escape(written)}" is not an'):
        load_settings(Home(tmp_path), allowed_origins=[ALLOWED, written])


def test_every_text_has_its_chinese_with_the_same_placeholders():
    text = r'"(?:[^"\\]|\\.)*"'
    used = {each for file in WEB.rglob("*.js") for each in re.findall(rf"\bt\(\s*({text})", file.read_text())}
    pairs = re.findall(rf"^  ({text}|\w+):\s+({text}),$", (WEB / "words/zh.js").read_text(), re.M)
    chinese = {english.strip('"'): words for english, words in pairs}
    assert chinese.keys() == set(map(json.loads, used))
    for english, words in chinese.items():
        assert set(re.findall(r"\{\w+\}", english)) == set(re.findall(r"\{\w+\}", words)), english
