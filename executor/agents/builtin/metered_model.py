"""Sends the model requests of the built-in agent, within the token and cost budgets."""

from collections.abc import Sequence
from dataclasses import dataclass

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import (
    ModelAuthenticationError,
    ModelContextWindowExceededError,
    ModelEmptyResponseError,
    ModelHTTPError,
    ModelNotFoundError,
    ModelQuotaExceededError,
)
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from executor.agents.base import AgentTask
from executor.agents.builtin.providers import create_model
from executor.agents.builtin.transcript import size_bound
from executor.agents.builtin.transport import SdkTransport
from executor.agents.endpoint import ModelEndpoint, Provider
from executor.agents.meter import RequestMeter
from executor.agents.token_bounds import input_bound
from executor.excerpt import one_line
from executor.spend import Usage
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.event import Json
from reactor_core.http import failure_for_status
from reactor_core.parsing.json_text import dump

_TURN_OVERHEAD_TOKENS = 256
# Other servers may leave cached or truncated text out of one count, and bill it in the next.
_EXACT_COUNTERS = (Provider.ANTHROPIC, Provider.DEEPSEEK, Provider.OPENAI)


class ContextFull(Repairable):
    """The conversation is longer than the model can read."""


@dataclass(frozen=True, slots=True)
class ModelReply:
    """A model's response, and the limit on output tokens that its request had."""

    response: ModelResponse
    output_cap: int


@dataclass(frozen=True, slots=True)
class _CountedPrefix:
    """How many tokens the server has counted for the first messages, and for its reply to them."""

    messages: int
    tokens: int


class MeteredModel:
    """A model client that reserves tokens before each request, and settles and traces it afterwards."""

    def __init__(
        self, task: AgentTask, endpoint: ModelEndpoint, instructions: str, tools: list[ToolDefinition]
    ) -> None:
        self._task = task
        self._endpoint = endpoint
        self._price = endpoint.model.price_bound()
        self._transport = SdkTransport(task.services.http, endpoint, task.options.timeout)
        self._model, self._settings = create_model(
            endpoint, httpx2.AsyncClient(transport=self._transport, trust_env=False)
        )
        self._parameters = ModelRequestParameters(
            function_tools=tools, instruction_parts=[InstructionPart(instructions)]
        )
        offered: list[Json] = [[tool.name, tool.description, tool.parameters_json_schema] for tool in tools]
        self._fixed_bound = input_bound(dump([instructions, offered]))
        self._counted: _CountedPrefix | None = None

    async def ask(self, messages: Sequence[ModelMessage]) -> ModelReply:
        """`messages` must continue those of the last call. Raises `BudgetSpent` or a `Failure`."""
        task = self._task
        reservation = await task.host.reserve(
            self._input_bound(messages), task.options.max_output, self._price
        )
        meter = RequestMeter(task, self._endpoint.model.name, reservation)
        self._transport.reset()
        try:
            response = await model_request(
                self._model,
                messages,
                model_settings={
                    **self._settings,
                    "max_tokens": reservation.output,
                    "timeout": task.options.timeout,
                },
                model_request_parameters=self._parameters,
                instrument=False,
            )
            usage = self._reported_usage(response)
        except Exception as error:  # an SDK may raise anything on a reply that it did not expect
            raise self._failure(error) from error
        else:
            meter.record_reply(usage, response.text or "", [call.tool_name for call in response.tool_calls])
        finally:
            (meter.record_lost if self._transport.billable else meter.record_rejected)("no answer")
        if usage and self._endpoint.model.provider in _EXACT_COUNTERS:
            self._counted = _CountedPrefix(len(messages), usage.tokens)
        return ModelReply(response, reservation.output)

    def _input_bound(self, messages: Sequence[ModelMessage]) -> int:
        # The last reply counts twice: as output for its hidden thoughts, and in bytes for its text.
        if self._counted:
            return (
                self._counted.tokens + size_bound(messages[self._counted.messages :]) + _TURN_OVERHEAD_TOKENS
            )
        return self._fixed_bound + size_bound(messages)

    def _reported_usage(self, response: ModelResponse) -> Usage | None:
        reported = response.usage
        # A count that the server left out reads as zero.
        if reported.input_tokens < 1 or reported.output_tokens < (1 if response.parts else 0):
            return None
        return Usage(reported.input_tokens, reported.output_tokens, self._endpoint.model.exact_cost(reported))

    def _failure(self, error: Exception) -> Failure:
        model = self._endpoint.model
        if failure := self._transport.failure:
            return type(failure)(f"the model {model.name} did not answer: {failure}")
        detail = one_line(_explanation(error), self._task.services.environment, 500)
        if isinstance(error, ModelEmptyResponseError):
            return Transient(f"the model {model.name} sent an empty reply")
        if not isinstance(error, ModelHTTPError):
            return Repairable(
                f"the model {model.name} cannot be used: {detail}; check agent.model and {model.url_variable}"
            )
        message = f"the model {model.name} answered HTTP {error.status_code}: {detail}"
        match error:
            case ModelContextWindowExceededError():
                return ContextFull(f"{message}; shorten the goal, or use a model with a larger context")
            case ModelAuthenticationError():
                message += f"; check {model.key_variable}"
            case ModelQuotaExceededError():
                message += "; add credit to the provider's account"
            case ModelNotFoundError():
                message += f"; check the model's name (REACTOR_MODEL or agent.model) and {model.url_variable}"
        return failure_for_status(error.status_code, message)


def _explanation(error: Exception) -> str:
    """The server's error message, without the JSON that each protocol wraps it in."""
    body = error.body if isinstance(error, ModelHTTPError) else None
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body or error)
