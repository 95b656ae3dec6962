"""Turns the errors of a model's server into failures that name the fix."""

import re
from collections.abc import Mapping

from pydantic_ai.exceptions import (
    ModelAuthenticationError,
    ModelContextWindowExceededError,
    ModelEmptyResponseError,
    ModelHTTPError,
    ModelNotFoundError,
    ModelQuotaExceededError,
    ModelServerError,
)

from executor.agents.base import ConversationFailed
from executor.agents.endpoint import ModelChoice, Provider
from executor.excerpt import one_line
from reactor_core.environment import Environment
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http import failure_for_status

_MESSAGE_KEYS = ("error", "message", "Error", "Message")
_NO_IMAGES = re.compile(r"image input|support (images?|vision|multimodal)|not a multimodal", re.IGNORECASE)
_OVERFLOW = re.compile(
    r"context[ _](length|limit|size|window)|(prompt|input)( length)? (is )?too (long|large)"
    r"|exceeds? the (maximum|max|limit).{0,30}tokens|token count.{0,30}exceeds|max(imum)?[ _]prompt[ _]length"
    r"|exceeded model token limit|max_new_tokens. must be|max_model_len|maximum model length",
    re.IGNORECASE,
)


class RequestRejected(ConversationFailed):
    """The server takes no such request. It may be too long, in words that Reactor does not know."""


class ContextFull(RequestRejected):
    """The conversation is longer than the model can read."""


def failure_of(
    error: Exception, headers: Mapping[str, str], model: ModelChoice, environment: Environment
) -> Failure:
    explanation = _explanation(error)
    detail = one_line(explanation, environment, 500)
    if isinstance(error, ModelEmptyResponseError):
        return Transient(f"the model {model.name} sent an empty reply")
    if not isinstance(error, ModelHTTPError):
        return Repairable(
            f"the model {model.name} cannot be used: {detail}; check agent.model and {model.url_variable}"
        )
    status = error.status_code
    message = f"the model {model.name} answered HTTP {status}: {detail}"
    if _NO_IMAGES.search(explanation):  # Some servers say so with 404 or 500.
        return RequestRejected(message)
    if model.provider is Provider.OPENROUTER and "max price" in explanation:
        return Repairable(f"{message}; set agent.price to the most that you will pay for this model")
    match error:
        case ModelQuotaExceededError():  # It comes as a 429 too, but no wait helps.
            return Repairable(f"{message}; add credit to the provider's account")
        case ModelAuthenticationError():
            return failure_for_status(status, f"{message}; check {model.credentials}", headers)
        case ModelNotFoundError():
            names = f"the model's name (REACTOR_MODEL or agent.model) and {model.url_variable}"
            return Repairable(f"{message}; check {names}")
    if isinstance(error, ModelContextWindowExceededError) or _says_too_long(status, explanation):
        return ContextFull(message)
    if status in (400, 422):
        return RequestRejected(message)
    # Bedrock passes a model's own fault on as 424.
    failure = failure_for_status(500 if isinstance(error, ModelServerError) else status, message, headers)
    if isinstance(failure, Transient) and failure.retry_after is None:
        return Transient(message, retry_after=error.retry_after)  # Gemini names the wait in the body.
    return failure


def _says_too_long(status: int, explanation: str) -> bool:
    if status == 429:  # One request that is larger than the limit for a minute never passes.
        return explanation.lower().startswith("request too large")
    return status == 413 or bool(_OVERFLOW.search(explanation))


def _explanation(error: Exception) -> str:
    """The server's error message, without the JSON that each protocol wraps it in."""
    body = error.body if isinstance(error, ModelHTTPError) else None
    while isinstance(body, dict) and (inner := next(filter(None, map(body.get, _MESSAGE_KEYS)), None)):
        body = inner
    return str(body or error)
