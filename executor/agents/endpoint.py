"""Finds the server, model and API key that a rule's agent uses."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

from executor.agents.options import AgentOptions, ModelDefaults
from executor.agents.prices import listed_cost, listed_price
from executor.spend import Price
from reactor_core.errors import Repairable, did_you_mean
from reactor_core.services import Services


class Provider(StrEnum):
    """A model provider that Reactor knows by name."""

    ANTHROPIC = "anthropic"
    DEEPSEEK = "deepseek"
    OLLAMA = "ollama"
    OPENAI = "openai"


DEFAULT_URLS = {
    Provider.ANTHROPIC: "https://api.anthropic.com",
    Provider.DEEPSEEK: "https://api.deepseek.com",
    Provider.OLLAMA: "http://localhost:11434/v1",
    Provider.OPENAI: "https://api.openai.com/v1",
}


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
        return f"{self.provider.name}_API_KEY" if self.provider else "REACTOR_MODEL_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.provider.name}_BASE_URL" if self.provider else "REACTOR_MODEL_URL"

    def price_bound(self) -> Price | None:
        if self.price:
            return self.price.dearest()
        return listed_price(self.name, provider=self.provider, url=self.custom_url)

    def exact_cost(self, usage: Any) -> float | None:
        """`usage` is as for `listed_cost`."""
        if self.price is None:
            return listed_cost(usage, self.name, provider=self.provider, url=self.custom_url)
        read, written = (getattr(usage, f"cache_{kind}_tokens", 0) or 0 for kind in ("read", "write"))
        return self.price.cost_with_cache(usage.input_tokens, usage.output_tokens, read=read, written=written)


@dataclass(frozen=True, slots=True)
class ModelEndpoint:
    """A model, with the URL and API key that requests to it need."""

    model: ModelChoice
    url: str
    key: str | None = field(repr=False)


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
    provider = Provider.__members__.get(prefix.strip().upper()) if colon else None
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
    return ModelChoice(name, provider, None, price)


def find_endpoint(options: AgentOptions, models: ModelDefaults, services: Services) -> ModelEndpoint:
    """Raises `Repairable` if a setting is missing or wrong. The message says what to set."""
    model = choose_model(options, models)
    environment = services.environment
    if model.provider:
        url = environment.peek(model.url_variable) or DEFAULT_URLS[model.provider]
        key = environment.get(model.key_variable)
    else:
        url, key = model.custom_url or "", models.key
    url, key = url.strip(), (key or "").strip()
    if key:
        environment.protect(key)
    elif model.provider not in (None, Provider.OLLAMA):
        raise Repairable(
            f"{model.provider}:{model.name} needs a key; add the line {model.key_variable}=... "
            f"to {services.home / '.env'}, or set it in the daemon's environment"
        )
    if not (key.isascii() and key.isprintable()):
        raise Repairable(f"{model.key_variable} holds a character that no key has; copy the key again")
    if not _is_web_address(url):
        raise Repairable(
            f"{model.url_variable} is not a web address; write it like http://localhost:11434/v1"
        )
    # Documentation often shows the whole route, which the client adds itself.
    return ModelEndpoint(model, url.rstrip("/").removesuffix("/chat/completions"), key or None)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
