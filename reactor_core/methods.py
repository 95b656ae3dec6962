"""The `method` key of whatever sends an HTTP request."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda typed: str(typed).strip().upper()),
]
