"""The daemon's settings: flags, then REACTOR_* variables, then `.env` and `config.yaml` in the home."""

from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    NoDecode,
    SettingsConfigDict,
    SettingsError,
)

from executor.agents.options import ModelDefaults
from executor.guards.config import DailyBudget
from executor.spend import Price
from reactor.home import Home
from reactor_core.env_file import read_env_file
from reactor_core.errors import InvalidInput, Repairable, did_you_mean
from reactor_core.fields import Duration, Zone
from reactor_core.limits import Limits
from reactor_core.origins import origin_of, parse_origin
from reactor_core.parsing.yaml_text import parse_yaml

WordList = Annotated[
    tuple[str, ...],
    NoDecode,
    BeforeValidator(lambda value: value.split() if isinstance(value, str) else value),
]
"""A list, or text with spaces between its items."""


class DaemonBudget(DailyBudget):
    """What all rules together may spend in a day."""

    tokens_per_day: NonNegativeInt = 5_000_000


class Settings(BaseSettings):
    """Every setting, with its default. Use `load_settings` to read them."""

    model_config = SettingsConfigDict(
        env_prefix="REACTOR_", env_nested_delimiter="__", env_ignore_empty=True, extra="ignore", frozen=True
    )

    host: str = "127.0.0.1"
    port: int = Field(7878, ge=0, le=65535)
    public_url: str | None = None
    allowed_hosts: WordList = ()
    allowed_origins: Annotated[WordList, AfterValidator(lambda each: tuple(map(parse_origin, each)))] = ()
    model: str | None = None
    model_url: str | None = None
    model_key: str | None = Field(None, repr=False)
    model_price: Price | None = None
    vars: dict[str, JsonValue] = Field(default_factory=dict)
    timezone: Zone | None = None
    budget: DaemonBudget = Field(default_factory=DaemonBudget)
    limits: Limits = Field(default_factory=Limits)
    drain_time: Duration = 10
    default_workspace: Path | None = None
    max_run_history: PositiveInt = 100
    max_jobs: NonNegativeInt = 64
    min_interval: Duration = 60
    notify: WordList = Field((), repr=False)
    chat: dict[str, Any] | None = Field(None, repr=False)
    """`reactor.messengers` checks its keys, so that only a daemon with a chat loads their models."""
    failures_to_pause: NonNegativeInt = 10
    temporal: str | None = None
    temporal_namespace: str = "default"
    temporal_tls: bool | None = None
    temporal_api_key: str | None = Field(None, repr=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def models(self) -> ModelDefaults:
        return ModelDefaults(self.model, self.model_url, self.model_key, self.model_price)

    @property
    def widget_origins(self) -> list[str]:
        """The allowed origins that are web pages."""
        return list(filter(None, map(origin_of, self.allowed_origins)))

    def site(self, local_url: str | None) -> str:
        """The address with which links to the daemon begin. It is empty if the daemon serves no HTTP."""
        return (self.public_url or local_url or "").rstrip("/")

    def zone(self) -> ZoneInfo:
        if self.timezone:
            return ZoneInfo(self.timezone)
        from tzlocal import get_localzone

        try:
            return get_localzone()
        except (KeyError, ValueError) as error:
            raise InvalidInput(f"the host's time zone is unclear ({error}); set REACTOR_TIMEZONE") from error


def load_settings(home: Home, **flags: Any) -> Settings:
    given = {name: value for name, value in flags.items() if value is not None}
    written = _read_config(home)
    for origin, names in ((home.config, written), ("settings", given)):
        for name in names.keys() - Settings.model_fields.keys():
            raise InvalidInput(
                f'{origin}: unknown setting "{name}"{did_you_mean(name, Settings.model_fields)}'
            )

    sources = (
        InitSettingsSource(Settings, given),
        EnvSettingsSource(Settings),
        _env_file_source(home),
        InitSettingsSource(Settings, written),
    )
    try:
        settings = Settings(_build_sources=(sources, {}))
    except SettingsError as error:
        raise InvalidInput(f"{error}; write a nested setting as JSON") from None
    except ValidationError as error:
        first = error.errors()[0]
        name, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InvalidInput(f'the setting "{name}" is wrong: {cause}') from None
    return settings.model_copy(update={"allowed_origins": (*settings.allowed_origins, *home.dsh_origins())})


def _env_file_source(home: Home) -> EnvSettingsSource:
    try:
        variables = read_env_file(home.path / ".env", interpolate=True)
    except Repairable as error:
        raise InvalidInput(str(error)) from None
    source = EnvSettingsSource(Settings)
    source.env_vars = {name.lower(): value for name, value in variables.items() if value}
    return source


def _read_config(home: Home) -> dict[str, Any]:
    if not home.config.exists():
        return {}
    try:
        written = parse_yaml(home.config.read_bytes(), Limits().rule_file_size) or {}
    except InvalidInput as error:
        raise InvalidInput(f"{home.config}: {error}") from None
    if not isinstance(written, dict):
        raise InvalidInput(f"{home.config}: write settings as `name: value` lines")
    return _without_blanks(written)


def _without_blanks(keys: dict[str, Any]) -> dict[str, Any]:
    """A key that is left empty keeps its default."""
    return {
        key: _without_blanks(value) if isinstance(value, dict) else value
        for key, value in keys.items()
        if value is not None
    }
