"""Sends the model requests of the built-in agent, within the token and cost budgets."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import anyio
import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from executor.agents.base import AgentTask
from executor.agents.builtin import ollama
from executor.agents.builtin.attachments import Attachments
from executor.agents.builtin.media import PDF, Attachment
from executor.agents.builtin.message_size import size_bound
from executor.agents.builtin.providers import create_model
from executor.agents.builtin.transport import SdkTransport
from executor.agents.endpoint import ModelEndpoint, Provider
from executor.agents.meter import RequestMeter
from executor.agents.model_errors import failure_of
from executor.agents.token_bounds import input_bound, token_estimate
from executor.spend import Reservation, Usage
from reactor_core.clock import format_duration
from reactor_core.errors import Failure, Transient
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.trace import StepKind

_TURN_OVERHEAD_TOKENS = 256
# Other servers may leave cached or truncated text out of one count, and bill it in the next.
_EXACT_COUNTERS = frozenset(Provider) - {Provider.OLLAMA, Provider.OPENROUTER}
_PDF_READERS = (Provider.ANTHROPIC, Provider.GEMINI, Provider.OPENAI)
# This one model counts a picture 33 times as high, at a price that is as much lower.
_COSTLY_PICTURE_MODEL, _COSTLY_PICTURE_BOUND = "gpt-4o-mini", 48_200
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0
_MAX_CHARGED_TRIES = 3
"""Each lost request costs its whole reservation, so more tries would only use up the budget."""


@dataclass(frozen=True, slots=True)
class ModelReply:
    """A model's response, what it used, and the limit on output tokens that its request had."""

    response: ModelResponse
    usage: Usage | None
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
            endpoint,
            httpx2.AsyncClient(transport=self._transport, trust_env=False, timeout=task.options.timeout),
        )
        if endpoint.model.provider is not Provider.BEDROCK:  # Its class takes none; the transport has one.
            self._settings["timeout"] = task.options.timeout
        self._parameters = ModelRequestParameters(
            function_tools=tools, instruction_parts=[InstructionPart(instructions)]
        )
        offered: list[Json] = [[tool.name, tool.description, tool.parameters_json_schema] for tool in tools]
        fixed = dump([instructions, offered])
        self._fixed_bound = input_bound(fixed)
        self._counted: _CountedPrefix | None = None
        self.fixed_estimate = token_estimate(fixed.decode())
        """About how many tokens the instructions and the tools are."""
        # A server of one's own may run a listed model with any context.
        self.listed_context = (
            self._model.context_window if endpoint.model.provider in _EXACT_COUNTERS else None
        )

    @property
    def is_ollama(self) -> bool:
        named, seen = self._endpoint.model.provider is Provider.OLLAMA, self._transport.fingerprint
        return (named or seen == ollama.FINGERPRINT) and not ollama.runs_in_cloud(self._endpoint)

    def takes(self, file: Attachment) -> bool:
        """As far as is known. A server may still refuse it."""
        profile, provider = self._model.profile, self._endpoint.model.provider
        if file.media_type == PDF:
            return provider in _PDF_READERS and profile.get("supports_document_input", True)
        return profile.get("supports_image_input", True)

    def forget_count(self) -> None:
        """Call it when the next messages will not continue the last ones."""
        self._counted = None

    async def ask(self, messages: Sequence[ModelMessage], files: Attachments, max_output: int) -> ModelReply:
        """Tries again while the server refuses for the moment. Raises `BudgetSpent` or a `Failure`."""
        retry_for = self._task.options.retry_for
        deadline, backoff, charged = None, _FIRST_WAIT, 0
        while True:
            try:
                return await self._ask_once(messages, files, max_output)
            except Transient as failure:
                deadline = deadline or anyio.current_time() + retry_for
                left, charged = deadline - anyio.current_time(), charged + self._transport.billable
                if not retry_for or charged == _MAX_CHARGED_TRIES:
                    raise
                if left <= 0 or (failure.retry_after or 0) > left:
                    why = f"it is not back within agent.retry_for ({format_duration(retry_for)})"
                    raise Transient(f"{failure}; {why}", retry_after=failure.retry_after) from failure
                # The jitter keeps the runs that met one outage from coming back together.
                wait = max(failure.retry_after or 0, min(left, backoff * random.uniform(0.5, 1)))
                backoff = min(2 * backoff, _LONGEST_WAIT)
                text = f"asks again in {format_duration(round(wait, 1))}: {failure}"
                self._task.trace(StepKind.RETRY, text)
            await self._task.sleep(wait)

    async def _ask_once(
        self, messages: Sequence[ModelMessage], files: Attachments, max_output: int
    ) -> ModelReply:
        task = self._task
        reservation = await task.host.reserve(self._input_bound(messages, files), max_output, self._price)
        meter = RequestMeter(task, self._endpoint.model.name, reservation)
        self._transport.reset()
        try:
            response = await model_request(
                self._model,
                files.attached(messages),
                model_settings=self._settings_for(reservation),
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
        if response.finish_reason == "error":
            raise Transient("the model's server broke off its reply")
        if usage and self._endpoint.model.provider in _EXACT_COUNTERS:
            self._counted = _CountedPrefix(len(messages), usage.tokens)
        return ModelReply(response, usage, reservation.output)

    def _settings_for(self, reservation: Reservation) -> ModelSettings:
        settings: ModelSettings = {**self._settings, "max_tokens": reservation.output}
        price = reservation.price if reservation.limits_cost else None
        if price and self._endpoint.model.provider is Provider.OPENROUTER:
            cap = {"prompt": price.input, "completion": price.output}
            settings["extra_body"] = {"provider": {"max_price": cap}}
        return settings

    def _input_bound(self, messages: Sequence[ModelMessage], files: Attachments) -> int:
        new = messages[self._counted.messages :] if self._counted else messages
        extra = _COSTLY_PICTURE_BOUND if _COSTLY_PICTURE_MODEL in self._endpoint.model.name else 0
        bound = size_bound(new) + sum(file.bound + extra * file.pictures for file in files.within(new))
        # The last reply counts twice: as output for its hidden thoughts, and in bytes for its text.
        return bound + (self._counted.tokens + _TURN_OVERHEAD_TOKENS if self._counted else self._fixed_bound)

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
        return failure_of(error, self._transport.reply_headers, model, self._task.services.environment)
