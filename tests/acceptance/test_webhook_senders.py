"""What real senders do to a hook: tests of the address, batches, redeliveries and wrong secrets."""

import hmac
import json
import time
from urllib.parse import quote, urlencode

import pytest

from tests.support.daemon import Daemon, eventually

SECRET = "s3cr3t-value/for+tests"
OTHER_SECRET = "the-deploy-t0ken"
GITHUB = {"kind": "github", "secret": "{{ env.HOOK }}"}
EVENT_NAME = "$.headers.x-github-event"
BATCH = {"Content-Type": "application/cloudevents-batch+json; charset=UTF-8"}


def rule(name, *conditions, text="{{ payload }}", **source):
    actions = [{"kind": "log", "text": text}]
    return {
        "name": name,
        "source": {"kind": "webhook", **source},
        "conditions": conditions,
        "actions": actions,
    }


def equals(field, value):
    return {"field": field, "op": "eq", "value": value}


RULES = [
    rule("plain"),
    rule("stage", text="{{ env.STAGE }}"),
    rule("own", auth={"kind": "token", "secret": "sesame"}),
    rule("signed", equals("$.stage", "production"), auth=GITHUB),
    rule("mistyped", auth=GITHUB),
    rule("any-event", path="github", auth=GITHUB),
    rule("one-repository", equals("$.repository", "widget"), path="github", auth=GITHUB),
    rule("not-greeting", path="greeted", auth=GITHUB),
    rule("greeting", {"meta": EVENT_NAME, "op": "in", "value": ["ping"]}, path="greeted", auth=GITHUB),
    rule("slack", text="{{ payload.text }}", auth={"kind": "slack", "secret": "{{ env.HOOK }}"}),
    rule("cloud", text="{{ meta.cloudevent.id }}"),
    rule("heartbeat", path="beat", methods=["get", "HEAD"]),
    rule("posts-only", path="beat"),
    rule("open-heartbeat", auth="none", methods="GET"),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("senders"))
    daemon.start(RULES, env={"HOOK": SECRET, "DEPLOY_TOKEN": OTHER_SECRET, "STAGE": "production"})
    yield daemon
    daemon.kill()
    assert "Traceback" not in daemon.log


def mac(message, secret=SECRET):
    return hmac.new(secret.encode(), message.encode(), "sha256").hexdigest()


def from_github(daemon, path, payload, headers=None, secret=SECRET):
    body = json.dumps(payload)
    signature = {"X-Hub-Signature-256": f"sha256={mac(body, secret)}", "Content-Type": "application/json"}
    return daemon.hook(path, body, signature | (headers or {}), None)


def rules_of(daemon, reply):
    return sorted(daemon.run(run)["rule"] for run in reply.json["runs"])


def cloud_events(*ids):
    return json.dumps([{"specversion": "1.0", "source": "/a", "type": "made", "id": each} for each in ids])


def stored(daemon):
    return b"".join(file.read_bytes() for file in daemon.home.glob("reactor.db*")) + daemon.log.encode()


def test_secrets_in_a_delivery_are_not_stored_and_plain_words_are(served):
    served.wait(served.fire("stage"))
    secrets = [SECRET, OTHER_SECRET, served.token("webhook")]
    headers = {"X-Original-Uri": f"/hooks/signed?k={quote(SECRET, safe='')}", "X-Copy": SECRET}
    reply = from_github(
        served, f"signed?{urlencode({'k': SECRET})}", {"stage": "production", "all": secrets}, headers
    )
    (run,) = reply.json["runs"]
    assert served.wait(run)["summary"].count("[redacted]") >= len(secrets)
    for secret in (*secrets, quote(SECRET, safe="")):
        assert secret.encode() not in stored(served)


def test_a_secret_that_is_written_in_a_rule_is_removed_on_its_own_path_alone(served):
    (run,) = served.hook("own", "open sesame", {"X-Reactor-Token": "sesame"}, None).json["runs"]
    assert served.wait(run)["summary"] == "open [redacted]"
    assert served.wait(served.fire("plain", "sesame seeds"))["summary"] == "sesame seeds"


def test_githubs_ping_reaches_only_a_rule_that_names_it(served):
    ping, headers = {"zen": "", "repository": "widget"}, {"X-GitHub-Event": "ping", "X-GitHub-Delivery": "p"}
    reply = from_github(served, "github", ping, headers)
    assert (reply.status, reply.json) == (200, {})
    assert served.runs("any-event") == served.runs("one-repository") == []
    assert from_github(served, "github", ping, headers, "wrong").status == 401
    assert rules_of(served, from_github(served, "greeted", ping, headers)) == ["greeting"]


def test_a_slash_command_gets_an_empty_200_and_runs_once(served):
    body, now = urlencode({"command": "/deploy", "text": "web", "trigger_id": "1.2"}), int(time.time())
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    signature = {"X-Slack-Request-Timestamp": str(now), "X-Slack-Signature": f"v0={mac(f'v0:{now}:{body}')}"}
    for _ in range(2):
        reply = served.hook("slack", body, form | signature, None)
        assert (reply.status, reply.body) == (200, b"")
    assert served.hook("slack", "ssl_check=1&token=old", form, None).status == 200
    assert [run["summary"] for run in served.wait_runs("slack", 1)] == ["web"]
    assert len(served.runs("slack")) == 1


def test_each_cloud_event_of_a_batch_is_an_event_once_and_in_order(served):
    assert served.hook("cloud", cloud_events("refused", ""), BATCH).status == 400
    assert served.hook("cloud", cloud_events(), BATCH).json == {"events": []}
    served.fire("cloud", cloud_events("0")[1:-1], {"Content-Type": "application/cloudevents+json"})
    ids = [str(number) for number in range(120)]
    reply = served.hook("cloud", cloud_events(*ids, "119", "1"), BATCH)
    assert reply.status == 202
    assert [len(each["runs"]) for each in reply.json["events"]] == [0, *[1] * 119, 0, 0]
    assert [run["summary"] for run in served.wait_runs("cloud", 120)] == ids


def test_the_cloud_events_handshake_is_granted_and_no_other_options_request(served):
    asking = {"WebHook-Request-Origin": "events.example.com", "WebHook-Request-Rate": "120"}
    reply = served.request("OPTIONS", "/hooks/cloud", None, asking, None)
    granted = [reply.headers[name] for name in ("webhook-allowed-origin", "webhook-allowed-rate", "allow")]
    assert (reply.status, granted) == (200, ["events.example.com", "*", "POST, PUT"])
    assert served.request("OPTIONS", "/hooks/nowhere", None, asking, None).status == 404
    assert served.request("OPTIONS", "/hooks/cloud", None, None, None).status == 405


def test_a_get_reaches_only_a_rule_that_allows_it(served):
    address = f"/hooks/beat?host=db&access_token={served.token('webhook')}"
    reply = served.request("GET", address, token=None)
    assert (reply.status, reply.headers["cache-control"]) == (200, "no-store")
    assert rules_of(served, reply) == ["heartbeat"]
    assert served.request("HEAD", address, token=None).status == 200
    assert rules_of(served, served.hook("beat")) == ["posts-only"]
    assert len(served.runs("heartbeat")) == 2
    assert served.request("GET", f"{address}x", token=None).status == 401
    refused = served.request("GET", "/hooks/plain", token="webhook")
    assert (refused.status, refused.headers["allow"]) == (405, "POST, PUT")


@pytest.mark.parametrize(("site", "status"), [("cross-site", 403), ("same-site", 403), ("none", 200)])
def test_an_image_in_a_web_page_cannot_call_a_hook(served, site, status):
    assert (
        served.request("GET", "/hooks/open-heartbeat", None, {"Sec-Fetch-Site": site}, None).status == status
    )


@pytest.mark.slow
def test_refusals_are_counted_and_a_stranger_cannot_raise_the_problem_again_and_again(served):
    def health():
        return served.api("GET", "rules/mistyped")["health"]

    def is_reported():
        return "/hooks/mistyped refused " in json.dumps(served.api("GET", "status"))

    for _ in range(20):
        assert from_github(served, "mistyped", {}, secret="typo").status == 401
    assert health()["refused"] == 20
    eventually(lambda: "/hooks/mistyped refused 20 deliveries" in json.dumps(served.api("GET", "status")))
    assert "was refused: its token or signature" in served.cli("explain", "mistyped").stdout
    assert from_github(served, "mistyped", {}).status == 202
    assert not is_reported()
    from_github(served, "mistyped", {}, secret="typo")
    eventually(lambda: b'{"count":21,' in stored(served))
    assert "signature is missing or wrong" in health()["refused_because"]
    assert not is_reported()


def test_a_redelivery_reaches_a_rule_that_was_edited_and_had_started_nothing(daemon):
    def serve(**conditions):
        daemon.write([rule(name, each, path="hook") for name, each in conditions.items()])
        eventually(lambda: {each["name"] for each in daemon.api("GET", "rules")} == conditions.keys())

    def redeliver():
        return rules_of(daemon, daemon.hook("hook", {"n": 1}, {"X-GitHub-Delivery": "d-1"}))

    right, also_right, wrong = equals("$.n", 1), {"field": "$.n", "op": "gt", "value": 0}, equals("$.m", 1)
    second = rule("second", path="hook") | {"count": 2, "within": "1h"}
    daemon.start([rule("ran", right, path="hook"), rule("mended", wrong, path="hook"), second])
    assert (redeliver(), redeliver()) == (["ran"], [])
    daemon.kill()
    daemon.start([rule("ran", also_right, path="hook"), rule("mended", right, path="hook"), second])
    assert (redeliver(), redeliver()) == (["mended"], [])
    serve(ran=right, mended=also_right, added=right)
    assert (redeliver(), redeliver()) == (["added"], [])
    serve(renamed=right, mended=also_right, added=right)
    assert redeliver() == []
