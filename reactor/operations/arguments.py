"""The arguments of an operation or a tool, as a model that checks what a caller sent."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model


def arguments_model(function: Callable[..., object], extra: Literal["allow", "forbid"]) -> type[BaseModel]:
    """The first parameter is the call itself, which nobody sends."""
    hints = get_type_hints(function, include_extras=True)
    _call, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        each.name: (hints[each.name], ... if each.default is each.empty else each.default)
        for each in parameters
        if each.kind is not each.VAR_KEYWORD
    }
    return create_model("Arguments", __config__=ConfigDict(extra=extra), **fields)
