"""Chat completions with any server, which may be OpenRouter or a proxy in front of it."""

from dataclasses import replace
from typing import Any, cast

from openai.types import chat
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.openai import OpenAIChatModel

_FIELD = "reasoning_details"


class CompatibleChatModel(OpenAIChatModel):
    """Sends a reply's `reasoning_details` back as they came. Some models refuse to go on without them."""

    def _process_response(
        self, response: chat.ChatCompletion | str, *args: Any, **named: Any
    ) -> ModelResponse:
        processed = super()._process_response(response, *args, **named)
        if not (details := getattr(cast("chat.ChatCompletion", response).choices[0].message, _FIELD, None)):
            return processed
        return replace(processed, provider_details={**(processed.provider_details or {}), _FIELD: details})

    def _map_model_response(self, message: ModelResponse, *args: Any, **named: Any) -> Any:
        mapped = super()._map_model_response(message, *args, **named)
        details = (message.provider_details or {}).get(_FIELD)
        return {**mapped, _FIELD: details} if mapped and details else mapped
