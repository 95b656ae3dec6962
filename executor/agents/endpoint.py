"""Finds the server, model and API key that a rule's agent uses."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from executor.agents.options import AgentOptions, ModelDefaults
from executor.agents.prices import listed_cost, listed_price
from executor.spend import Price
from reactor_core.environment import Environment
from reactor_core.errors import InvalidInput, Repairable, did_you_mean
from reactor_core.services import Services


class Provider(StrEnum):
    """A model provider that Reactor knows by name."""

    ANTHROPIC = "anthropic"
    AZURE = "azure"
    BEDROCK = "bedrock"
    DEEPSEEK = "deepseek"
    GEMINI = "gemini"
    OLLAMA = "ollama"
    OPENAI = "openai"
    OPENROUTER = "openrouter"


DEFAULT_URLS = {
    Provider.ANTHROPIC: "https://api.anthropic.com",
    Provider.DEEPSEEK: "https://api.deepseek.com",
    Provider.GEMINI: "https://generativelanguage.googleapis.com",
    Provider.OLLAMA: "http://localhost:11434/v1",
    Provider.OPENAI: "https://api.openai.com/v1",
    Provider.OPENROUTER: "https://openrouter.ai/api/v1",
}
_PREFIXES = {provider.value: provider for provider in Provider} | {"google": Provider.GEMINI}
_KEY_VARIABLES = {Provider.AZURE: "AZURE_OPENAI_API_KEY", Provider.BEDROCK: "AWS_BEARER_TOKEN_BEDROCK"}
_URL_VARIABLES = {Provider.AZURE: "AZURE_OPENAI_ENDPOINT"}
_PRICE_LISTS = {Provider.BEDROCK: "aws", Provider.GEMINI: "google"}
_OPENROUTER_MARGIN = 1.25  # The list has the price of its cheapest server, which may be down.
_OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")
_OPENAI_REASONING_MODEL = re.compile(r"gpt-[5-9]|o\d")
_OPTIONAL_SDKS = {Provider.BEDROCK: "boto3", Provider.GEMINI: "google.genai"}
"""Each comes with the extra that has the provider's name."""


class MissingSetting(Repairable):
    """A setting that the model needs, such as its key, is not set."""


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """The model that a rule and the daemon's settings select, without its API key."""

    name: str
    provider: Provider | None
    """None means the OpenAI-compatible server at `custom_url`."""
    custom_url: str | None
    price: Price | None
    """The price that the owner set, if any. It overrides the listed price."""

    @property
    def key_variable(self) -> str:
        if not self.provider:
            return "REACTOR_MODEL_KEY"
        return _KEY_VARIABLES.get(self.provider, f"{self.provider.name}_API_KEY")

    @property
    def credentials(self) -> str:
        """The variables to check when the server refuses the key."""
        others = (
            ", or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" if self.provider is Provider.BEDROCK else ""
        )
        return self.key_variable + others

    @property
    def url_variable(self) -> str:
        if not self.provider:
            return "REACTOR_MODEL_URL"
        return _URL_VARIABLES.get(self.provider, f"{self.provider.name}_BASE_URL")

    @property
    def _price_list(self) -> str | None:
        return self.provider and _PRICE_LISTS.get(self.provider, self.provider)

    def price_bound(self) -> Price | None:
        if self.price:
            return self.price.dearest()
        listed = listed_price(self.name, provider=self._price_list, url=self.custom_url)
        if listed and self.provider is Provider.OPENROUTER:
            return Price(input=listed.input * _OPENROUTER_MARGIN, output=listed.output * _OPENROUTER_MARGIN)
        return listed

    def exact_cost(self, usage: Any) -> float | None:
        """`usage` is as for `listed_cost`."""
        # OpenRouter picks one of several servers, each with its own price, and tells what it charged.
        if self.provider is Provider.OPENROUTER and (charged := getattr(usage, "cost", None)) is not None:
            return max(0.0, float(charged))
        if self.price is None:
            return listed_cost(usage, self.name, provider=self._price_list, url=self.custom_url)
        read, written = (getattr(usage, f"cache_{kind}_tokens", 0) or 0 for kind in ("read", "write"))
        return self.price.cost_with_cache(usage.input_tokens, usage.output_tokens, read=read, written=written)


@dataclass(frozen=True, slots=True)
class AwsAccess:
    """Bedrock's region, and the access key that signs requests if there is no API key."""

    region: str
    key_id: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class ModelEndpoint:
    """A model, with the URL and API key that requests to it need."""

    model: ModelChoice
    url: str
    key: str | None = field(repr=False)
    aws: AwsAccess | None = None

    @property
    def takes_max_completion_tokens(self) -> bool:
        """OpenAI refuses `max_tokens`. Most other servers ignore the newer key, and would run uncapped."""
        host = urlsplit(self.url).hostname or ""
        return host.endswith(_OPENAI_HOSTS) or bool(_OPENAI_REASONING_MODEL.match(self.model.name))


def choose_model(options: AgentOptions, models: ModelDefaults) -> ModelChoice:
    """Raises `Repairable` unless the settings name a model and where it is."""
    default = (models.model or "").strip()
    written = (options.model or "").strip() or default
    if not written:
        raise Repairable(
            "no model is set; set REACTOR_MODEL=provider:name with that provider's key, such as "
            "REACTOR_MODEL=deepseek:deepseek-flash and DEEPSEEK_API_KEY=..., or set REACTOR_MODEL=name "
            "and REACTOR_MODEL_URL=http://host:port/v1 for an OpenAI-compatible server"
        )
    prefix, colon, rest = written.partition(":")
    provider = _PREFIXES.get(prefix.strip().lower()) if colon else None
    name = rest.strip() if provider else written
    if not name:
        raise Repairable(f'the model "{written}" has no name after the colon; write {provider}:name')
    price = options.price or (models.price if written == default else None)
    if models.url and (written == default or not provider):
        return ModelChoice(name, None, models.url, price)
    if not provider:
        wrong = (
            f'unknown provider "{prefix}"' if colon else f'the model "{written}" needs the form provider:name'
        )
        raise Repairable(
            f"{wrong}{did_you_mean(prefix if colon else '', Provider)} "
            "(for any other OpenAI-compatible server, set REACTOR_MODEL_URL=http://host:port/v1)"
        )
    if provider is Provider.OPENROUTER and "/" not in name:
        raise Repairable(
            f'OpenRouter names a model with its maker; write "{written}" as openrouter:MAKER/{name}'
        )
    return ModelChoice(name, provider, None, price)


def with_provider(
    options: AgentOptions, provider: Provider, *, agent: str, default: str, example: str = "NAME"
) -> AgentOptions:
    """For an agent that has only one provider: the options, with their model written as provider:name."""
    prefix, _, name = (part.strip() for part in (options.model or default).rpartition(":"))
    if prefix.lower() not in ("", provider) or not name:
        raise InvalidInput(
            f'{agent} cannot use the model "{options.model}"; write it like {provider}:{example}'
        )
    return options.model_copy(update={"model": f"{provider}:{name}"})


def find_endpoint(
    options: AgentOptions, models: ModelDefaults, services: Services, *, needs_sdk: bool = True
) -> ModelEndpoint:
    """Raises `Repairable` if a setting is missing or wrong. The message says what to set."""
    model = choose_model(options, models)
    environment, provider, aws = services.environment, model.provider, None
    if needs_sdk:
        _require_sdk(model)
    if provider:
        url, key = environment.peek(model.url_variable), _secret(environment, model.key_variable)
    else:
        url, key = model.custom_url, (models.key or "").strip()
        environment.protect(key)
    if provider is Provider.BEDROCK:
        aws = _aws_access(model, services, signs=not key)
        url = url or f"https://bedrock-runtime.{aws.region}.amazonaws.com"
    elif provider is Provider.GEMINI:
        key = key or _secret(environment, "GOOGLE_API_KEY")
    if not (key or provider in (None, Provider.OLLAMA) or (aws and aws.key_id and aws.secret)):
        raise _unset(model, "a key", f"{model.key_variable}=...", services)
    if provider is Provider.AZURE and not url:
        raise _unset(model, "an address", f"{model.url_variable}=https://NAME.openai.azure.com", services)
    url = (url or (DEFAULT_URLS[provider] if provider else "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise Repairable(f"{model.key_variable} holds a character that no key has; copy the key again")
    if not _is_web_address(url):
        raise Repairable(
            f"{model.url_variable} is not a web address; write it like http://localhost:11434/v1"
        )
    # Documentation often shows the whole route, which the client adds itself.
    url = url.rstrip("/").removesuffix("/chat/completions")
    if provider is Provider.AZURE and not url.endswith("/v1"):
        url = re.sub(r"(?<!/)/openai(/.*)?$|\?.*", "", url).rstrip("/") + "/openai/v1"
    return ModelEndpoint(model, url, key or None, aws)


def _secret(environment: Environment, variable: str) -> str:
    value = (environment.get(variable) or "").strip()
    environment.protect(value)
    return value


def _aws_access(model: ModelChoice, services: Services, *, signs: bool) -> AwsAccess:
    """Only from variables. The SDK's own search would also ask the machine's metadata service."""
    environment = services.environment
    region = (environment.peek("AWS_REGION") or environment.peek("AWS_DEFAULT_REGION") or "").strip()
    if not re.fullmatch(r"[a-z]+(-[a-z0-9]+)+", region):
        raise _unset(model, "a region, such as us-east-1", "AWS_REGION=...", services)
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN") if signs else ()
    return AwsAccess(region, *(_secret(environment, name) or None for name in names))


def _require_sdk(model: ModelChoice) -> None:
    module = _OPTIONAL_SDKS.get(model.provider) if model.provider else None
    if module and not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise Repairable(
            f"{model.provider}:{model.name} needs a library that is not installed; "
            f"in Reactor's clone, run: uv tool install '.[{model.provider}]'"
        )


def _unset(model: ModelChoice, what: str, line: str, services: Services) -> MissingSetting:
    return MissingSetting(
        f"{model.provider}:{model.name} needs {what}; add the line {line} "
        f"to {services.home / '.env'}, or set it in the daemon's environment"
    )


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
