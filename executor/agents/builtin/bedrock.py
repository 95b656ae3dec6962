"""Amazon Bedrock's Converse API. botocore builds and signs each request, and Reactor's client sends it."""

import os
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import anyio.from_thread
import httpx2
from botocore import UNSIGNED
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.config import Config
from botocore.session import Session
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from executor.agents.endpoint import ModelEndpoint


def bedrock_model(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> BedrockConverseModel:
    aws = endpoint.aws
    assert aws is not None
    config = Config(
        # With a key of its own or no signature, the client never searches for credentials.
        signature_version=UNSIGNED if endpoint.key else "v4",
        defaults_mode="legacy",  # "auto" would ask the metadata service for the machine's region.
        retries={"total_max_attempts": 1},
    )
    client = _session().create_client(
        "bedrock-runtime",
        region_name=aws.region,
        endpoint_url=endpoint.url,
        aws_access_key_id=aws.key_id,
        aws_secret_access_key=aws.secret,
        aws_session_token=aws.session_token,
        config=config,
    )
    client.meta.events.register("before-send", partial(_send, http, endpoint.key))
    return BedrockConverseModel(endpoint.model.name, provider=BedrockProvider(bedrock_client=client))


@cache
def _session() -> Session:
    """It reads no profile and no file of the AWS tools, and keeps the API's description loaded."""
    values = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
    return Session({name: (None, None, value, None) for name, value in values.items()})


def _send(http: httpx2.AsyncClient, key: str | None, request: AWSPreparedRequest, **_: Any) -> AWSResponse:
    """botocore calls it in a worker thread, and takes its result as the server's reply."""
    headers = httpx2.Headers(dict(request.headers))
    if key:
        headers["authorization"] = f"Bearer {key}"
    sent = httpx2.Request(request.method, request.url, headers=headers, content=request.body)
    reply = anyio.from_thread.run(http.send, sent)
    body = SimpleNamespace(stream=lambda: [reply.content])
    return AWSResponse(request.url, reply.status_code, dict(reply.headers), body)
