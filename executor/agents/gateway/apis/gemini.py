"""The Gemini API, which Gemini CLI speaks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from executor.agents.endpoint import ModelEndpoint
from executor.agents.gateway.apis.base import (
    MODEL_IN_PATH,
    Body,
    ModelApi,
    ReplyFacts,
    Route,
    TokenCounts,
    count,
    objects,
    only,
    unbounded,
)
from reactor_core.event import Json

if TYPE_CHECKING:
    from pydantic_ai.exceptions import ModelHTTPError

_MODEL = f"/v1beta/models/{MODEL_IN_PATH}"
_CONFIG_KEYS = (
    "responseMimeType responseSchema responseJsonSchema thinkingConfig"
    " temperature topP topK presencePenalty frequencyPenalty seed stopSequences"
)
_MIN_THINKING_TOKENS = 512
# The server takes both spellings of each key.
_MEDIA_KEYS = ("inlineData", "inline_data", "fileData", "file_data")


class GeminiApi(ModelApi):
    """The Gemini API. The model is in the path, and not in the body."""

    name = "the Gemini API"
    routes: ClassVar = {
        f"{_MODEL}:generateContent": Route.GENERATE,
        f"{_MODEL}:streamGenerateContent": Route.GENERATE,
        f"{_MODEL}:countTokens": Route.COUNT,
        "/v1beta/models": Route.LIST,
        _MODEL: Route.LIST,
    }
    headers = ("x-goog-api-client",)
    keys = "contents systemInstruction tools toolConfig safetySettings generationConfig"
    conversation_key = "contents"
    state_keys = ("cachedContent", "cached_content")
    content_keys = ("contents", "systemInstruction", "parts", "functionResponse", "function_response")

    def url(self, base: str, path: str) -> str:
        return base.removesuffix("/v1beta") + path

    def key_header(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def is_streamed(self, body: Body, query: Mapping[str, str]) -> bool:
        return query.get("alt") == "sse"

    def is_client_tool(self, tool: Json) -> bool:
        return isinstance(tool, dict) and tool.keys() <= {"functionDeclarations", "function_declarations"}

    def is_image(self, part: Body) -> bool:
        match part:
            case {"inlineData": {"mimeType": str(kind)}} if kind.startswith("image/"):
                return True
        if any(key in part for key in _MEDIA_KEYS):
            raise unbounded("a file, or content that the server would fetch,")
        return False

    def asked_output(self, body: Body) -> Json:
        return only(body.get("generationConfig"), "maxOutputTokens").get("maxOutputTokens")

    def capped(self, body: Body, output: int, endpoint: ModelEndpoint) -> Body:
        config = only(body.get("generationConfig"), _CONFIG_KEYS) | {"maxOutputTokens": output}
        match config.get("thinkingConfig"):  # Thoughts count as output, and would leave none for the answer.
            case {"thinkingBudget": int(budget), **rest} if budget >= output:
                lowered = min(budget, max(output // 2, _MIN_THINKING_TOKENS))
                config["thinkingConfig"] = rest | {"thinkingBudget": lowered}
        return body | {"generationConfig": config}

    def read(self, event: Body, reply: ReplyFacts) -> None:
        reply.started |= not event.keys().isdisjoint(("candidates", "usageMetadata", "error"))
        for candidate in objects(event.get("candidates")):
            for part in objects(only(candidate.get("content"), "parts").get("parts")):
                _read_part(part, reply)
            reply.finished |= bool(candidate.get("finishReason"))
            reply.cut_off |= candidate.get("finishReason") == "MAX_TOKENS"
        if isinstance(event.get("usageMetadata"), dict):
            reply.usage |= event["usageMetadata"]
        match event:
            case {"promptFeedback": {"blockReason": reason}}:
                reply.error = self.error_body(400, f"the prompt was blocked ({reason})")["error"]
            case {"error": dict(error)}:
                reply.error = error

    def counts(self, usage: Body) -> TokenCounts:
        return TokenCounts(
            count(usage, "promptTokenCount"),
            count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
            cache_read_tokens=count(usage, "cachedContentTokenCount"),
        )

    def error_body(self, status: int, message: str) -> Body:
        kind = "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT"
        return {"error": {"code": status, "status": kind, "message": message}}

    def categorize(self, status: int | None, error: Body, headers: Mapping[str, str]) -> "ModelHTTPError":
        from pydantic_ai._model_errors import google_status_error

        return google_status_error(
            "",
            status_code=status or count(error, "code") or 500,
            status=error.get("status"),
            message=error.get("message"),
            body={"error": error},
            headers=headers,
        )


def _read_part(part: Any, reply: ReplyFacts) -> None:
    match part:
        case {"functionCall": {"name": str(name)}}:
            reply.tools.append(name)
        case {"text": str(text)} if text and not part.get("thought"):
            reply.text.append(text)
