"""Creates the pydantic-ai model for an endpoint. Only the SDK of that provider is imported."""

from typing import TYPE_CHECKING, cast

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from executor.agents.endpoint import DEFAULT_URLS, ModelEndpoint, Provider

if TYPE_CHECKING:
    from openai import AsyncAzureOpenAI, AsyncOpenAI


def create_model(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> tuple[Model, ModelSettings]:
    match endpoint.model.provider:
        case Provider.ANTHROPIC:
            return _anthropic(endpoint, http)
        case Provider.BEDROCK:
            from executor.agents.builtin.bedrock import bedrock_model

            return bedrock_model(endpoint, http), ModelSettings(cache=True)
        case Provider.GEMINI:
            return _gemini(endpoint, http)
    return _openai(endpoint, http)


def load_sdk(endpoint: ModelEndpoint) -> None:
    """Imports all that `create_model` needs for this endpoint, and the list of prices."""
    create_model(endpoint, httpx2.AsyncClient(transport=httpx2.AsyncBaseTransport(), trust_env=False))
    endpoint.model.price_bound()


def _gemini(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> tuple[Model, ModelSettings]:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(
        api_key=endpoint.key,
        base_url=endpoint.url.removesuffix("/v1beta"),
        http_client=http,
        retry_options=HttpRetryOptions(attempts=1),
    )
    return GoogleModel(endpoint.model.name, provider=provider), {}


def _anthropic(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> tuple[Model, ModelSettings]:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(api_key=endpoint.key, base_url=endpoint.url, max_retries=0, http_client=http)
    model = AnthropicModel(endpoint.model.name, provider=AnthropicProvider(anthropic_client=client))
    # Each request repeats the one before, and each run its tools and instructions. Others cache them unasked.
    return model, AnthropicModelSettings(anthropic_cache_instructions=True, anthropic_cache_messages=True)


def _openai(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> tuple[Model, ModelSettings]:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.deepseek import DeepSeekProvider
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from executor.agents.builtin.compatible_model import CompatibleChatModel

    # Given no key, the SDK would take OPENAI_API_KEY.
    client = AsyncOpenAI(
        api_key=endpoint.key or "none", base_url=endpoint.url, max_retries=0, http_client=http
    )
    name, provider = endpoint.model.name, endpoint.model.provider
    if provider is Provider.DEEPSEEK or endpoint.url.startswith(DEFAULT_URLS[Provider.DEEPSEEK]):
        return OpenAIChatModel(name, provider=DeepSeekProvider(openai_client=client)), {}
    if provider is Provider.OLLAMA:
        return OpenAIChatModel(name, provider=OllamaProvider(openai_client=client)), {}
    if provider is Provider.OPENROUTER:
        return _openrouter(name, client)
    if provider is Provider.AZURE:
        return _azure(endpoint, client)
    if provider is Provider.OPENAI and _needs_responses(endpoint):
        model = OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client))
        return model, OpenAIResponsesModelSettings(openai_store=False)
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=endpoint.takes_max_completion_tokens,
        openai_supports_strict_tool_definition=False,
        # Some servers count thoughts only in the total.
        openai_chat_completion_tokens_omit_reasoning=True,
    )
    server = OpenAICompatibleProvider("compatible", openai_client=client)
    return CompatibleChatModel(name, provider=server, profile=profile), {}


def _openrouter(name: str, client: "AsyncOpenAI") -> tuple[Model, ModelSettings]:
    from pydantic_ai.models.openrouter import OpenRouterModel, OpenRouterModelSettings
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    # Its default transform drops the middle of a long conversation, and says nothing.
    settings = OpenRouterModelSettings(openrouter_transforms=[], cache="anthropic/" in name)
    return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client)), settings


def _azure(endpoint: ModelEndpoint, client: "AsyncOpenAI") -> tuple[Model, ModelSettings]:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.azure import AzureProvider

    # The v1 API takes the plain client, as the provider's own code does.
    name, provider = endpoint.model.name, AzureProvider(openai_client=cast("AsyncAzureOpenAI", client))
    if _needs_responses(endpoint):
        return OpenAIResponsesModel(name, provider=provider), OpenAIResponsesModelSettings(openai_store=False)
    profile = OpenAIModelProfile(openai_chat_completion_tokens_omit_reasoning=True)
    return OpenAIChatModel(name, provider=provider, profile=profile), {}


def _needs_responses(endpoint: ModelEndpoint) -> bool:
    """Whether to use the Responses API.

    OpenAI's newer models take tools only there, but a compatible server often has only chat completions.
    """
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = OpenAIProvider.model_profile(endpoint.model.name) or {}
    refuses_tools_in_chat = bool(profile.get("openai_chat_function_tools_require_reasoning_off"))
    return refuses_tools_in_chat or endpoint.url == DEFAULT_URLS[Provider.OPENAI]
