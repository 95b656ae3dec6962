"""Reads the `chat` setting."""

from collections.abc import Mapping

from pydantic import ValidationError

from reactor.messengers.base import Messenger
from reactor.messengers.ntfy import Ntfy, NtfyConfig
from reactor.messengers.telegram import Telegram, TelegramConfig
from reactor_core.errors import InvalidInput, ReactorError
from reactor_core.event import Json
from reactor_core.services import Services
from reactor_core.templates import env_scope, render_json


def open_messenger(setting: Mapping[str, Json], services: Services) -> Messenger:
    """The messenger that the setting names, not yet connected. Raises `InvalidInput` for a mistake."""
    try:
        keys = render_json(dict(setting), {"env": env_scope(services.environment)})
        kind = keys.pop("kind", None)
        if kind == "telegram":
            return Telegram(TelegramConfig.model_validate(keys), services)
        if kind == "ntfy":
            return Ntfy(NtfyConfig.model_validate(keys), services)
        cause = "its kind must be telegram or ntfy"
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
    except ReactorError as error:
        cause = str(error)
    raise InvalidInput(f'the setting "chat" is wrong: {cause}')
