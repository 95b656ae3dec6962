import base64
import gzip
import hmac
import json
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import pytest
import standardwebhooks
from hypothesis import given, settings
from hypothesis import strategies as st

from reactor_core.environment import Environment
from reactor_core.errors import InvalidInput, Repairable, TooLarge
from reactor_core.limits import Limits
from sources.webhook import Delivery, WebhookSecrets, read_delivery
from tests.support.daemon import ROOT
from tests.support.feed import source

NOW = 1_800_000_000
SECRET = "whsec_" + base64.b64encode(b"a key of twenty-four byte").decode()
BODY = '{ "id":"evt_1",  "amount" : 1.0, "note": "🚀" }\n'.encode()
JSON = {"content-type": "application/json"}
FORM = {"content-type": "application/x-www-form-urlencoded"}
KEYS = WebhookSecrets(Environment(Path(__file__).parent), "daemon-token")
SAMPLES = ROOT.parent / "shared/data/github-webhooks"


def auth_of(kind, secret=SECRET, **keys):
    return source("webhook", auth={"kind": kind, "secret": secret, **keys}).auth


def hex_mac(message, secret=SECRET, algorithm="sha256"):
    return hmac.new(secret.encode(), message, algorithm).hexdigest()


def signed(kind, body, secret=SECRET, time=NOW):
    if kind in ("standard", "gitlab"):
        signature = standardwebhooks.Webhook(secret).sign("msg_1", datetime.fromtimestamp(time, UTC), body)
        return {
            "webhook-id": "msg_1",
            "webhook-timestamp": str(time),
            "webhook-signature": f"v1,old {signature}",
        }
    return {
        "github": {"x-hub-signature-256": f"sha256={hex_mac(body, secret)}"},
        "hmac": {"x-signature": hex_mac(body, secret)},
        "stripe": {"stripe-signature": f"t={time},v1=old,v1={hex_mac(b'%d.%b' % (time, body), secret)},v0=x"},
        "slack": {
            "x-slack-request-timestamp": str(time),
            "x-slack-signature": f"v0={hex_mac(b'v0:%d:%b' % (time, body), secret)}",
        },
    }[kind]


def accepts(auth, headers, body=BODY, keys=KEYS):
    return auth.accepts(Delivery(headers, b"", body), keys, NOW)


def read(body, headers=JSON, query=b"", auths=(), **limits):
    return read_delivery(Delivery(headers, query, body), auths, Limits(**limits))


SIGNING = ["github", "hmac", "stripe", "slack", "standard", "gitlab"]


@pytest.mark.parametrize("kind", SIGNING)
def test_a_signature_holds_for_the_exact_bytes_and_secret_only(kind):
    auth, headers = auth_of(kind), signed(kind, BODY)
    assert accepts(auth, headers)
    assert not accepts(auth, headers, BODY.replace(b"1.0", b"1.1"))
    assert not accepts(auth, signed(kind, BODY, "whsec_b3RoZXI="))
    for name in headers:
        assert not accepts(auth, {**headers, name: "é" + headers[name][:-8] + "é"})
        assert not accepts(auth, {other: value for other, value in headers.items() if other != name})


@pytest.mark.parametrize("kind", ["stripe", "slack", "standard", "gitlab"])
def test_a_signature_outside_the_replay_window_is_refused(kind):
    results = [accepts(auth_of(kind), signed(kind, BODY, time=NOW + age)) for age in (-301, -300, 300, 301)]
    assert results == [False, True, True, False]
    assert accepts(auth_of(kind, tolerance="10m"), signed(kind, BODY, time=NOW - 400))


def test_githubs_published_example_passes():
    headers = {
        "x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    }
    assert accepts(auth_of("github", "It's a Secret to Everybody"), headers, b"Hello, World!")


def test_svix_header_names_pass():
    headers = {name.replace("webhook", "svix"): value for name, value in signed("standard", BODY).items()}
    assert accepts(auth_of("standard"), headers)


def test_an_hmac_may_be_hex_or_base64_in_any_header():
    digest = hex_mac(BODY, algorithm="sha1")
    auth = auth_of("hmac", header="X-Proof", algorithm="sha1")
    for given_as in (digest.upper(), f"sha1={digest}", base64.b64encode(bytes.fromhex(digest)).decode()):
        assert accepts(auth, {"x-proof": given_as})
    assert accepts(auth_of("hmac", prefix="v1="), {"x-signature": f"v1={hex_mac(BODY)}"})


@pytest.mark.parametrize(
    ("headers", "passes"),
    [
        ({"authorization": "Bearer daemon-token"}, True),
        ({"authorization": "bearer  daemon-token"}, True),
        ({"authorization": "Bearer proxy", "x-reactor-token": "daemon-token"}, True),
        ({"authorization": "Basic daemon-token"}, False),
        ({"authorization": "Bearer daemon-toke"}, False),
        ({"authorization": "Bearer é"}, False),
        ({}, False),
    ],
)
def test_by_default_the_daemons_token_is_required(headers, passes):
    assert accepts(source("webhook").auth, headers) is passes


def test_a_rules_own_token_replaces_the_daemons():
    assert accepts(auth_of("token", "clé"), {"x-reactor-token": "clé".encode().decode("latin-1")})
    assert not accepts(auth_of("token"), {"x-reactor-token": "daemon-token"})
    assert accepts(auth_of("token", header="X-Pass"), {"x-pass": SECRET})
    assert accepts(auth_of("gitlab", "plain"), {"x-gitlab-token": "plain"})
    assert not accepts(auth_of("gitlab", "plain"), {"x-gitlab-token": "other"})


def test_none_lets_anyone_in_and_equal_auths_are_equal():
    auths = {source("webhook", auth=spelling).auth for spelling in ("none", "None", {"kind": "none"})}
    assert [accepts(auth, {}) for auth in auths] == [True]
    assert len({source("webhook").auth, source("webhook", auth="token").auth}) == 1
    assert len({auth_of("github"), auth_of("github"), auth_of("github", "b"), auth_of("slack")}) == 3


@pytest.mark.parametrize("kind", [*SIGNING, "token"])
def test_a_secret_that_is_unset_or_empty_lets_nothing_in(kind, tmp_path):
    auth, keys = auth_of(kind, "{{ env.HOOK_SECRET }}"), WebhookSecrets(Environment(tmp_path), "daemon-token")
    with pytest.raises(Repairable, match="HOOK_SECRET is not set"):
        accepts(auth, {}, keys=keys)
    (tmp_path / ".env").write_text("HOOK_SECRET=\n")
    with pytest.raises(Repairable, match="empty"):
        accepts(auth, {}, keys=keys)
    (tmp_path / ".env").write_text(f"HOOK_SECRET={SECRET}\n")
    assert accepts(auth, {"x-reactor-token": SECRET} if kind == "token" else signed(kind, BODY), keys=keys)


@pytest.mark.parametrize(
    "name", ["ping", "push", "issues-opened", "pull-request-opened", "release-published"]
)
def test_real_github_deliveries_give_one_payload_as_json_and_as_a_form(name):
    if not SAMPLES.is_dir():
        pytest.skip("shared data is absent")
    raw = (SAMPLES / f"{name}.json").read_bytes()
    for declared, body in ((JSON, raw), (FORM, urlencode({"payload": raw}).encode())):
        headers = {**declared, **signed("github", body), "x-github-delivery": "d-1"}
        assert accepts(auth_of("github"), headers, body)
        reading = read(body, headers)
        assert (reading.payload, reading.delivery_id) == (json.loads(raw), "d-1")


MULTIPART = (
    b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n'
    b'--b\r\nContent-Disposition: form-data; name="f"; filename="x.png"\r\n\r\n\x89PNG\r\n--b--\r\n'
)


@pytest.mark.parametrize(
    ("headers", "body", "payload"),
    [
        (JSON, b'\xef\xbb\xbf{"a": 1}\r\n', {"a": 1}),
        (JSON, '{"a": 1}'.encode("utf-16"), {"a": 1}),
        (JSON, rb'["\ud83d"]', ["\ufffd"]),
        (JSON, b'["\xff"]', ["\ufffd"]),
        (JSON, b"", ""),
        ({"content-type": "Application/VND.api+JSON; charset=gbk"}, '["中"]'.encode("gbk"), ["中"]),
        ({**JSON, "content-encoding": "gzip"}, gzip.compress(b"[1]", mtime=0), [1]),
        (FORM, b'{"a": "b=c&d"}', {"a": "b=c&d"}),
        (FORM, b"a=1&b=x+%C3%A9&a=2&c=", {"a": ["1", "2"], "b": "x é", "c": ""}),
        (FORM, b"payload=%7B%22a%22%3A1%7D", {"a": 1}),
        (FORM, b"payload=hello", {"payload": "hello"}),
        (FORM, b"disk is full, used=99", "disk is full, used=99"),
        ({}, b" 1.10\n", "1.10"),
        ({"content-type": "text/plain"}, b"[1]", [1]),
        ({"content-type": "text/plain; charset=iso-8859-1"}, b"\xe9", "é"),
        ({"content-type": "text/plain; charset=zlib"}, b"a", "a"),
        (
            {"content-type": "multipart/form-data; boundary=b"},
            MULTIPART,
            {"a": "1", "f": {"filename": "x.png", "size": 4}},
        ),
    ],
)
def test_a_body_becomes_its_payload(headers, body, payload):
    reading = read(body, headers)
    assert reading.payload == payload
    assert reading.encoded is None or json.loads(reading.encoded.decode()) == payload


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (JSON, b'{"a": "M\xfcller"}'),
        (FORM, b"a=M%FCller"),
        ({}, b"M\xfcller"),
        ({"content-type": "multipart/form-data; boundary=b"}, MULTIPART.replace(b"\n1", b"\nM\xfcller")),
    ],
)
def test_lost_letters_give_a_warning_that_the_encoding_ends(headers, body):
    assert "encoding: windows-1252" in read(body, headers).meta["encoding_warning"]
    reading = read_delivery(Delivery(headers, b"", body), (), Limits(), "windows-1252")
    assert "Müller" in str(reading.payload) and "encoding_warning" not in reading.meta


@pytest.mark.parametrize("body", ['["\ufffd"]'.encode(), b"a=%EF%BF%BD", b"\x89PNG\0", "é%".encode()])
def test_a_body_that_loses_no_letter_gives_no_warning(body):
    assert "encoding_warning" not in read(body, FORM).meta


def test_plain_json_is_not_encoded_again():
    assert read(BODY).encoded is BODY


@pytest.mark.parametrize(
    ("headers", "body", "error"),
    [
        (JSON, b'{"a": ', InvalidInput),
        (JSON, b"[" * 300 + b"]" * 300, TooLarge),
        (JSON, b" " * 100_001, TooLarge),
        (FORM, b"a=1&" * 6000, TooLarge),
        ({"content-encoding": "gzip"}, gzip.compress(b"0" * 5_000_000), TooLarge),
        ({"content-encoding": "gzip"}, gzip.compress(b"hello")[:-4], InvalidInput),
        ({"content-encoding": "br"}, b"x", InvalidInput),
        ({"content-type": "multipart/form-data; boundary=b"}, MULTIPART[:-8], InvalidInput),
        ({"reactor-depth": "-1"}, b"", InvalidInput),
        ({"ce-specversion": "1.0", "ce-source": "/a"}, b"", InvalidInput),
    ],
    ids=range(10),
)
def test_a_bad_body_is_refused(headers, body, error):
    with pytest.raises(InvalidInput) as refusal:
        read(body, headers, body_size=100_000)
    assert refusal.type is error


def test_meta_holds_no_credentials():
    private = ["authorization", "cookie", "x-reactor-token", "x-gitlab-token", "x-api-key", "x-pass"]
    private += ["x-hub-signature-256", "stripe-signature", "x-shopify-hmac-sha256", "x-auth"]
    public = {"x-github-event": "push", "x-event-key": "repo:push", "x-author": "a", "reactor-depth": "3"}
    headers = dict.fromkeys(private, "s") | public
    reading = read(b"", headers, b"Token=s&apiKey=s&sig=s&ref=a%20b", [auth_of("token", header="X-Pass")])
    assert reading.meta == {"headers": public, "query": {"ref": "a b"}}
    assert reading.depth == 3


@pytest.mark.parametrize(
    ("kind", "body", "delivery_id"),
    [("stripe", BODY, "evt_1"), ("slack", b'{"event_id": "Ev1"}', "Ev1"), ("standard", BODY, "msg_1")],
)
def test_a_signed_id_outranks_one_that_a_replay_could_add(kind, body, delivery_id):
    headers = {**JSON, **signed(kind, body), "idempotency-key": "new"}
    assert read(body, headers, auths=[auth_of(kind)]).delivery_id == delivery_id


def test_only_a_named_id_counts_and_a_long_one_is_shortened():
    assert read(BODY, auths=[auth_of("stripe")]).delivery_id is None
    assert read(BODY, {"idempotency-key": "k"}).delivery_id == "k"
    assert {len(read(BODY, {"idempotency-key": "k" * 5000}).delivery_id)} == {64}


def test_a_cloud_event_has_the_same_attributes_and_id_in_both_modes():
    attributes = {"specversion": "1.0", "id": "7", "source": "/a b", "type": "made"}
    headers = {f"ce-{name}": value.replace(" ", "%20") for name, value in attributes.items()}
    binary = read(b'{"n": 1}', JSON | headers)
    whole = json.dumps({**attributes, "data": {"n": 1}}).encode()
    structured = read(whole, {"content-type": "application/cloudevents+json; charset=UTF-8"})
    assert binary.meta["cloudevent"] == structured.meta["cloudevent"] == attributes
    assert binary.payload == structured.payload["data"]
    assert binary.delivery_id == structured.delivery_id
    assert read(b"{}", JSON | headers | {"ce-source": "/b"}).delivery_id != binary.delivery_id


def test_only_slack_answers_a_challenge():
    reading = read(b'{"type": "url_verification", "challenge": "abc"}')
    assert auth_of("slack").challenge(reading) == "abc"
    assert auth_of("github").challenge(reading) is None
    assert auth_of("slack").challenge(read(b'{"challenge": "abc"}')) is None


AUTHS = [auth_of(kind) for kind in [*SIGNING, "token"]]
NAMES = ["content-encoding", "reactor-depth", "ce-specversion", "ce-id", "ce-source", "authorization"]
NAMES += [name for kind in SIGNING for name in signed(kind, b"")]
TYPES = [
    "application/json",
    "application/cloudevents+json",
    FORM["content-type"],
    "multipart/form-data",
    "a/b",
]
PARAMETERS = ["", "; boundary=b", "; charset=utf-16", "; charset=utf-7", "; charset=hex", "; charset=cp037"]
PIECES = [
    b"{",
    b"}",
    b"[",
    b'"',
    b'"id":',
    b"1",
    b"\\ud800",
    b"payload=",
    b"%ff",
    b"&",
    b"\0",
    b"\xff",
    MULTIPART,
]
LATIN = st.text(st.characters(max_codepoint=255), max_size=8)


@given(
    st.dictionaries(
        st.sampled_from(NAMES), LATIN | st.sampled_from(["gzip", "1", f"t={NOW},v1=", "9" * 5000])
    ),
    st.sampled_from([media + parameter for media in TYPES for parameter in PARAMETERS]),
    st.binary(max_size=10),
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=8).map(b"".join),
)
@settings(derandomize=True, database=None, deadline=None, max_examples=400)
def test_any_request_is_unsigned_and_either_read_or_refused(headers, content_type, query, body):
    headers["content-type"] = content_type
    assert not any(accepts(auth, headers, body) for auth in AUTHS)
    try:
        reading = read(body, headers, query, AUTHS)
    except InvalidInput:
        return
    assert json.dumps([reading.payload, reading.meta, reading.delivery_id], ensure_ascii=False).encode()


def test_the_default_methods_leave_a_hooks_identity_as_it_was_stored():
    def identity(**keys):
        return source("webhook", **keys).identity("a", ROOT, None)

    stored = b'a{"kind":"webhook","auth":{"kind":"token","secret":null,"header":null}}'
    assert identity() == identity(methods=["put", "POST"]) == stored != identity(methods="GET")


def test_an_agents_hook_that_any_link_can_call_needs_its_own_confirmation():
    def needs(**keys):
        return source("webhook", **keys).required_access(ROOT).needs

    assert needs(methods="GET") == ()
    assert set(needs(auth="none", methods="GET")) > set(needs(auth="none"))
