"""Gemini, OpenRouter, Azure and Bedrock, each against a loopback server that speaks its protocol."""

import json
import socket
import sys

import pytest

from tests.support.model import Reply, call, completion, drop, hang, raw, say

SECRET = "wJalr/K7MDENG+bPxRfiCY"
CLOUDS = {
    "gemini": ("gemini:gemini-3.5-flash", {"GEMINI_API_KEY": SECRET, "GEMINI_BASE_URL": "{}"}),
    "openrouter": (
        "openrouter:anthropic/claude-sonnet-4.6",
        {"OPENROUTER_API_KEY": SECRET, "OPENROUTER_BASE_URL": "{}/api/v1"},
    ),
    "azure": ("azure:gpt-4.1", {"AZURE_OPENAI_API_KEY": SECRET, "AZURE_OPENAI_ENDPOINT": "{}/"}),
    "bedrock": (
        "bedrock:eu.amazon.nova-pro-v1:0",
        {"AWS_BEARER_TOKEN_BEDROCK": SECRET, "AWS_REGION": "eu-west-1", "BEDROCK_BASE_URL": "{}"},
    ),
}
PATHS = {
    "gemini": "/v1beta/models/gemini-3.5-flash:generateContent",
    "openrouter": "/api/v1/chat/completions",
    "azure": "/openai/v1/chat/completions",
    "bedrock": "/model/eu.amazon.nova-pro-v1%3A0/converse",
}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A search for credentials that is bound for another host stops here, and fails the test."""
    asked, resolve = [], socket.getaddrinfo

    def guarded(host, *args, **named):
        if host != "127.0.0.1":
            asked.append(host)
            raise OSError("only loopback")
        return resolve(host, *args, **named)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not asked


def use(bench, cloud, name=None, **changed):
    if sdk := {"gemini": "google.genai", "bedrock": "boto3"}.get(cloud):
        pytest.importorskip(sdk, reason=f"needs the {cloud} extra")
    default, variables = CLOUDS[cloud]
    bench.set_env(**{key: value.format(bench.model.origin) for key, value in (variables | changed).items()})
    bench.use_defaults(name or default)


def body(value):
    return raw(json.dumps(value).encode())


def error(status, value, **headers):
    return Reply(status=status, body=json.dumps(value).encode(), headers=headers)


def google_error(status, name, message, *details):
    return error(status, {"error": {"code": status, "status": name, "message": message, "details": details}})


def aws_error(status, name, message, **more):
    return error(status, {"message": message, **more}, **{"x-amzn-ErrorType": f"{name}:http://internal/"})


def gemini_reply(part, finish="STOP", **more):
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": finish, **more}
    return body(
        {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5}}
    )


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_a_goal_is_worked_with_the_key_the_cap_and_a_price(bench, cloud, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    use(bench, cloud)
    (bench.workspace / "key.txt").write_text(SECRET)
    outcome = await bench.run_goal(
        call("run_command", command="cat key.txt; env"), say("Done."), agent={"max_output": 777}
    )
    assert (outcome.ending, outcome.summary) == ("succeeded", "Done."), outcome.message
    for request in bench.model.requests:
        assert (request.path, request.max_tokens) == (PATHS[cloud], 777)
        assert request.headers.get("x-goog-api-key", request.headers.get("authorization")).endswith(SECRET)
        assert SECRET not in request.text
        assert "private-org" not in repr(request)
    assert request.text.count("[redacted]") == 1
    assert bench.host.spent == bench.model.tokens
    assert all(each.price.output > 0 for each in bench.host.reservations)


CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 300,
    "total_tokens": 1300,
    "prompt_tokens_details": {"cached_tokens": 800},
    "completion_tokens_details": {"reasoning_tokens": 250},
}
GEMINI_USAGE = {
    "promptTokenCount": 1000,
    "cachedContentTokenCount": 800,
    "candidatesTokenCount": 50,
    "thoughtsTokenCount": 250,
    "totalTokenCount": 1300,
}
BEDROCK_USAGE = {"inputTokens": 200, "cacheReadInputTokens": 800, "outputTokens": 300, "totalTokens": 1300}
WITH_USAGE = {
    "gemini": body(
        {
            "candidates": [{"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}],
            "usageMetadata": GEMINI_USAGE,
        }
    ),
    "openrouter": completion({"content": "ok"}, provider="Anthropic", usage=CHAT_USAGE | {"cost": 0.004}),
    "azure": completion({"content": "ok"}, usage=CHAT_USAGE),
    "bedrock": body(
        {
            "output": {"message": {"role": "assistant", "content": [{"text": "ok"}]}},
            "stopReason": "end_turn",
            "usage": BEDROCK_USAGE,
        }
    ),
}


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_thoughts_and_cached_tokens_are_counted_and_priced(bench, cloud):
    use(bench, cloud)
    await bench.run_goal(WITH_USAGE[cloud])
    (reserved,), (usage,) = bench.host.reservations, bench.host.usages
    assert (usage.input, usage.output) == (1000, 300)
    assert 0 < usage.cost < reserved.price.cost(1000, 300)
    assert cloud != "openrouter" or usage.cost == 0.004


KEY_INVALID = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
RETRY_LATER = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}
TOO_LONG = "The input token count (9) exceeds the maximum number of tokens allowed (8)."


@pytest.mark.parametrize(
    ("cloud", "reply", "failure", "says"),
    [
        (
            "gemini",
            google_error(400, "INVALID_ARGUMENT", "API key not valid.", KEY_INVALID),
            "repairable",
            "GEMINI_API_KEY",
        ),
        ("gemini", google_error(503, "UNAVAILABLE", "The model is overloaded."), "transient", "overloaded"),
        ("gemini", google_error(400, "INVALID_ARGUMENT", TOO_LONG), "repairable", "context"),
        ("gemini", drop(), "transient", "did not answer"),
        (
            "openrouter",
            error(402, {"error": {"code": 402, "message": "No credits"}}),
            "repairable",
            "add credit",
        ),
        ("openrouter", body({"error": {"code": 502, "message": "Provider is down"}}), "transient", "is down"),
        (
            "azure",
            error(401, {"error": {"code": "401", "message": f"Bad key {SECRET}"}}),
            "repairable",
            "AZURE_OPENAI_API_KEY",
        ),
        (
            "azure",
            error(404, {"error": {"code": "DeploymentNotFound", "message": "No"}}),
            "repairable",
            "AZURE_OPENAI_ENDPOINT",
        ),
        ("azure", error(429, {"error": {"code": "429", "message": "Slow down"}}), "transient", "Slow down"),
        (
            "bedrock",
            aws_error(429, "ThrottlingException", "Too many tokens"),
            "transient",
            "429: Too many tokens",
        ),
        ("bedrock", aws_error(403, "ExpiredTokenException", "Expired"), "repairable", "AWS_ACCESS_KEY_ID"),
        ("bedrock", aws_error(424, "ModelErrorException", "It broke"), "transient", "It broke"),
        (
            "bedrock",
            aws_error(400, "ValidationException", "Input is too long for requested model."),
            "repairable",
            "context",
        ),
        ("bedrock", drop(), "transient", "did not answer"),
    ],
)
async def test_an_error_gets_its_class_and_the_sdk_does_not_retry(bench, cloud, reply, failure, says):
    use(bench, cloud)
    outcome = await bench.run_goal(reply)
    assert outcome.failure == failure, outcome.message
    assert says in outcome.message
    assert SECRET not in outcome.message
    assert len(bench.model.requests) == len(bench.host.reservations)
    assert len(bench.model.requests) == 1 or says == "context"


async def test_a_time_out_ends_a_request_that_botocore_makes_in_a_thread(bench):
    use(bench, "bedrock")
    await bench.run_goal(say("The SDK is loaded."))
    outcome = await bench.run_goal(hang(), agent={"timeout": 0.5})
    assert (outcome.ending, bench.host.unsettled, bench.host.usages[-1]) == ("failed", [], None)


async def test_the_wait_that_gemini_names_in_its_body_is_kept(bench):
    use(bench, "gemini")
    outcome = await bench.run_goal(google_error(429, "RESOURCE_EXHAUSTED", "Slow down.", RETRY_LATER))
    assert (outcome.failure, outcome.retry_after) == ("transient", 37)


async def test_gemini_gets_its_thought_signature_back_and_it_is_reserved(bench):
    use(bench, "gemini")
    signature = "QUJD" * 5000
    asks = {"functionCall": {"name": "read_file", "args": {"path": "."}}, "thoughtSignature": signature}
    await bench.run_goal(gemini_reply(asks), say("done"))
    assert signature in bench.model.requests[1].text
    assert bench.host.reservations[1].input > len(signature)


async def test_geminis_sdk_continues_no_reply_without_a_reservation(bench):
    use(bench, "gemini")
    await bench.run_goal(gemini_reply({"text": "a"}, "CONTINUATION", continuationToken="QUJD"), say("done"))
    assert len(bench.model.requests) == len(bench.host.reservations) > 0


@pytest.mark.parametrize("named", [True, False])
async def test_reasoning_details_go_back_to_openrouter(bench, named):
    if named:
        use(bench, "openrouter")
    else:
        bench.use_defaults("anthropic/claude-sonnet-4.6", f"{bench.model.origin}/api/v1")
    common = {"format": "anthropic-claude-v1", "index": 0}
    details = [
        {"type": "reasoning.text", "text": "First look.", "signature": "c2ln", **common},
        {"type": "reasoning.encrypted", "data": "QUJD" * 5000, "id": "r1", **common},
    ]
    calls = [
        {"id": "c1", "type": "function", "function": {"name": "read_file", "arguments": '{"path": "."}'}}
    ]
    first = completion(
        {"content": "", "tool_calls": calls, "reasoning_details": details}, provider="Anthropic"
    )
    outcome = await bench.run_goal(first, say("done"))
    assert outcome.ending == "succeeded", outcome.message
    (reply,) = (each for each in bench.model.requests[1].messages if each["role"] == "assistant")
    assert [
        {key: value for key, value in each.items() if value is not None}
        for each in reply["reasoning_details"]
    ] == details
    assert bench.host.reservations[1].input > 20_000


async def test_bedrock_signs_with_the_variables_and_looks_nowhere_else(bench, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "absent")
    monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
    keys = {
        "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "token-1",
    }
    use(bench, "bedrock", AWS_BEARER_TOKEN_BEDROCK="", **keys)
    outcome = await bench.run_goal(say("done"))
    assert outcome.ending == "succeeded", outcome.message

    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    (request,) = bench.model.requests
    signed = ("content-type", "host", "x-amz-date", "x-amz-security-token")
    headers = {name: request.headers[name] for name in signed}
    arrived = AWSRequest(
        "POST", bench.model.origin + request.path, headers, json.dumps(request.body).encode()
    )
    arrived.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*keys.values()), "bedrock", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived)
    assert request.headers["authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize(
    ("cloud", "name", "changed", "fix"),
    [
        ("bedrock", None, {"AWS_BEARER_TOKEN_BEDROCK": ""}, "AWS_BEARER_TOKEN_BEDROCK=..."),
        ("bedrock", None, {"AWS_REGION": "x.example/"}, "AWS_REGION=..."),
        ("azure", None, {"AZURE_OPENAI_ENDPOINT": ""}, "AZURE_OPENAI_ENDPOINT=https://"),
        ("gemini", "google:gemini-2.5-pro", {"GEMINI_API_KEY": ""}, "GEMINI_API_KEY=..."),
        ("openrouter", "openrouter:gpt-5", {}, "openrouter:MAKER/gpt-5"),
    ],
)
async def test_preflight_names_what_is_missing(bench, cloud, name, changed, fix):
    use(bench, cloud, name, **changed)
    outcome = await bench.run_goal()
    assert (outcome.ending, fix in outcome.message) == ("preflight", True), outcome.message


@pytest.mark.parametrize(("cloud", "module"), [("gemini", "google.genai"), ("bedrock", "boto3")])
async def test_preflight_names_the_extra_to_install(bench, monkeypatch, cloud, module):
    bench.use_defaults(CLOUDS[cloud][0])
    monkeypatch.setitem(sys.modules, module, None)
    assert f"uv tool install '.[{cloud}]'" in (await bench.run_goal()).message


async def test_azure_takes_the_whole_address_that_its_portal_shows(bench):
    whole = "{}/openai/deployments/gpt-5.6/chat/completions?api-version=2025-01-01-preview"
    use(bench, "azure", "azure:gpt-5.6", AZURE_OPENAI_ENDPOINT=whole)
    await bench.run_goal(say("done"))
    assert (bench.model.requests[0].path, bench.model.requests[0].body["store"]) == (
        "/openai/v1/responses",
        False,
    )
