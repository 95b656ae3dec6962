"""Carries an SDK's requests over Reactor's HTTP client, which pools connections and bounds replies."""

import json

import httpx2

from executor.agents.endpoint import ModelEndpoint, Provider
from reactor_core.errors import Failure
from reactor_core.http import HttpClient, NeverConnected

_CONNECTION_HEADERS = frozenset({"host", "connection", "content-length", "accept-encoding"})
_AWS_ERROR_HEADER = "x-amzn-errortype"
_GENERIC_HEADERS = frozenset({"accept", "content-type", "user-agent"})


class SdkTransport(httpx2.AsyncBaseTransport):
    """The httpx transport given to a provider's SDK. It also records how the last request ended."""

    def __init__(self, http: HttpClient, endpoint: ModelEndpoint, timeout: float) -> None:
        self._http = http
        self._endpoint = endpoint
        self._timeout = timeout
        self.billable = False
        """The server may have worked on the last request."""
        self.failure: Failure | None = None
        """Why the last request got no reply. An SDK wraps this in an error of its own."""
        self.reply_headers: dict[str, str] = {}
        self.fingerprint: object = None
        """The `system_fingerprint` of the last reply."""

    def reset(self) -> None:
        self.billable, self.failure, self.reply_headers = False, None, {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        self.billable = True
        try:
            reply = await self._http.request(
                request.method,
                str(request.url),
                headers=self._headers(request),
                body=body,
                timeout=self._timeout,
            )
        except Failure as failure:
            self.billable, self.failure = not isinstance(failure, NeverConnected), failure
            raise
        self.billable, self.reply_headers = reply.ok, reply.headers
        content = self._sanitized(reply.body) if reply.ok else reply.body
        headers = {name: value for name, value in reply.headers.items() if name == _AWS_ERROR_HEADER}
        headers["content-type"] = "application/json"
        return httpx2.Response(reply.status, headers=headers, content=content)

    def _headers(self, request: httpx2.Request) -> dict[str, str]:
        if self._endpoint.model.provider not in (None, Provider.AZURE, Provider.OPENROUTER):
            return {name: value for name, value in request.headers.items() if name not in _CONNECTION_HEADERS}
        # The SDK adds an account's details from OPENAI_* variables, which are not for another server.
        headers = {name: value for name, value in request.headers.items() if name in _GENERIC_HEADERS}
        return headers | ({"authorization": f"Bearer {self._endpoint.key}"} if self._endpoint.key else {})

    def _sanitized(self, body: bytes) -> bytes:
        """A reply without what would crash the libraries: a lone surrogate, or no usage from Anthropic."""
        try:
            reply = json.loads(body)
        except ValueError:
            return body
        if isinstance(reply, dict):
            self.fingerprint = reply.get("system_fingerprint")
            if reply.get("type") == "message" and not reply.get("usage"):
                reply["usage"] = {"input_tokens": 0, "output_tokens": 0}
            # Given this, Gemini's SDK would send further requests, for which nothing is reserved.
            for candidate in reply.get("candidates") or ():
                candidate.pop("continuationToken", None)
        return json.dumps(reply, ensure_ascii=False).encode(errors="replace")
