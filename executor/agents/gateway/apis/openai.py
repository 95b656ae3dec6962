"""What OpenAI's two protocols share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from executor.agents.gateway.apis.base import MODEL_IN_PATH, Body, ModelApi, Route, TokenCounts, count

if TYPE_CHECKING:
    from pydantic_ai.exceptions import ModelHTTPError

MODEL_ROUTES = {"/v1/models": Route.LIST, f"/v1/models/{MODEL_IN_PATH}": Route.LIST}


class OpenAiApi(ModelApi):
    """The base of OpenAI's protocols, which many other servers speak too."""

    image_tokens = 50_000  # The small models count an image many times over.

    def url(self, base: str, path: str) -> str:
        return base + path.removeprefix("/v1")

    def key_header(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def categorize(self, status: int | None, error: Body, headers: Mapping[str, str]) -> "ModelHTTPError":
        from pydantic_ai import _model_errors

        code, kind = _model_errors.openai_error_fields(error)
        return _model_errors.openai_compatible_status_error(
            "",
            status_code=status or _model_errors.openai_compatible_status(code, kind) or 500,
            body=error,
            code=code,
            error_type=kind,
            message=error.get("message"),
            headers=headers,
        )


def openai_counts(usage: Body, input_key: str, output_key: str) -> TokenCounts:
    read, written, cost = count(usage, input_key), count(usage, output_key), usage.get("cost")
    return TokenCounts(
        read,
        max(written, count(usage, "total_tokens") - read),  # Some servers count thoughts only in the total.
        cache_read_tokens=count(usage, f"{input_key}_details", "cached_tokens"),
        cache_write_tokens=count(usage, f"{input_key}_details", "cache_write_tokens"),
        cost=cost if isinstance(cost, int | float) else None,
    )
