"""The `method` key of whatever sends an HTTP request."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from reactor_core.errors import InvalidInput, did_you_mean

_Name = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def _known(written: object) -> str:
    if (method := str(written).strip().upper()) not in get_args(_Name):
        raise InvalidInput(
            f'unknown method "{written}"{did_you_mean(method, map(str.lower, get_args(_Name)))}'
        )
    return method


Method = Annotated[_Name, BeforeValidator(_known)]
