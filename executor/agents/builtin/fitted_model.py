"""Asks the model with as much of the conversation as its context holds."""

from pydantic_ai.messages import ModelResponse

from executor.agents.base import AgentTask, ConversationFailed
from executor.agents.builtin import ollama
from executor.agents.builtin.context_window import ContextWindow
from executor.agents.builtin.history import MessageHistory
from executor.agents.builtin.media import Attachment
from executor.agents.builtin.metered_model import MeteredModel, ModelReply
from executor.agents.endpoint import ModelEndpoint
from executor.agents.model_errors import ContextFull, RequestRejected
from executor.spend import BudgetSpent
from reactor_core.errors import Repairable
from reactor_core.trace import StepKind


class FittedModel:
    """Makes room before the context overflows, and after the server has refused or cut a request."""

    def __init__(
        self, task: AgentTask, endpoint: ModelEndpoint, model: MeteredModel, history: MessageHistory
    ) -> None:
        self._task = task
        self._endpoint = endpoint
        self._model = model
        self._history = history
        self._window = ContextWindow(task.options.context or model.listed_context, task.options.max_output)
        self._largest_taken = 0
        """The estimate of the largest request that the server has answered."""
        self._last_count = 0
        """The server's count of the last request, if the next one continues it."""
        self._refuses_files = False
        self._asked_ollama = False
        self._ollama_context: int | None = None

    async def takes(self, file: Attachment) -> bool:
        """Whether the file can go to the model, and leaves room for the rest."""
        fits = self._window.size is None or file.estimate < self._window.size / 2
        if self._refuses_files or not (fits and self._model.takes(file)):
            return False
        return not self._model.is_ollama or await ollama.sees_images(self._task.services.http, self._endpoint)

    async def ask(self) -> ModelResponse | None:
        """None if a reply came that cannot be used, and asking again may help."""
        window, refusal = self._window, ""
        while True:
            if window.needs_room(self._estimate()):
                self._make_room()
            if window.is_exceeded(estimate := self._estimate()):
                raise self._too_small(refusal)
            cap = window.output_cap(estimate)
            try:
                reply = await self._model.ask(self._history.messages, self._history.attachments, cap)
            except BudgetSpent as spent:  # A picture reserves many times what it uses.
                if self._detach_files(spent):
                    continue
                raise
            except RequestRejected as rejected:
                if not isinstance(rejected, ContextFull) and self._detach_files(rejected):
                    continue
                # A server that took all the shorter requests may mean that this one is too long.
                certain = isinstance(rejected, ContextFull)
                if not certain and (estimate <= self._largest_taken or not self._history.has_results):
                    raise
                window.overflowed(estimate)
                if not self._make_room() and not certain:
                    raise
                refusal = str(rejected)
                continue
            return reply.response if await self._is_whole(reply, estimate, cap) else None

    async def _is_whole(self, reply: ModelReply, estimate: int, cap: int) -> bool:
        window, usage, response = self._window, reply.usage, reply.response
        if usage and self._model.is_ollama and await self._ollama_has_cut(usage.input, estimate):
            window.size = min(filter(None, (window.size, self._ollama_context or usage.input)))
            read = f"Ollama read only {usage.input:,} tokens of the request"
            self._discard(response, f"{read}, so its reply is not used")
            if window.tokens(estimate) < window.size:
                window.learn(estimate, window.size)
            if not self._make_room():
                raise self._too_small(read)
            return False
        self._largest_taken = max(self._largest_taken, estimate)
        if usage:
            window.learn(estimate, usage.input)
            self._last_count = usage.input
        if response.finish_reason == "content_filter":
            self._discard(response)
            raise ConversationFailed("the model refused to answer; reword the goal, or use another model")
        if response.finish_reason != "length":
            return True
        self._discard(response)
        ended_early = usage is not None and usage.output < 0.9 * reply.output_cap
        if usage and ended_early:
            window.size = usage.tokens
        elif reply.output_cap < cap:  # The next reservation succeeds, or names the budget.
            return False
        elif cap == self._task.options.max_output:
            raise Repairable(f"the model's reply was cut off at agent.max_output ({cap} tokens); raise it")
        if not self._make_room():
            raise self._too_small("the model's reply was cut off at the end of its context")
        return False

    async def _ollama_has_cut(self, read: int, estimate: int) -> bool:
        window = self._window
        if not self._asked_ollama:  # It tells only of a model that is loaded, as this one now is.
            self._asked_ollama = True
            self._ollama_context = await ollama.context_length(self._task.services.http, self._endpoint)
            window.size = min(filter(None, (window.size, self._ollama_context)), default=None)
            if window.size is None:
                window.size = ollama.assumed_context(read)
                self._trace(
                    f"Ollama does not tell its context, so {window.size:,} is assumed; set agent.context"
                )
        return ollama.was_cut(
            read=read, expected=window.tokens(estimate), before=self._last_count, context=self._ollama_context
        )

    def _estimate(self) -> int:
        return self._model.fixed_estimate + self._history.estimate()

    def _detach_files(self, cause: Exception) -> bool:
        if not self._history.detach_files():
            return False
        self._trace(f"the request is sent again without its images and PDFs: {cause}")
        self._refuses_files = True
        self._model.forget_count()
        return True

    def _make_room(self) -> bool:
        before, fixed = self._estimate(), self._model.fixed_estimate
        target, limit = self._window.room(before)
        if not self._history.make_room(target=target - fixed, limit=limit - fixed):
            return False
        old, new = map(self._window.tokens, (before, self._estimate()))
        self._model.forget_count()
        self._window.forget_count()
        self._last_count = 0
        self._trace(f"makes room in the model's context: from about {old:,} tokens to {new:,}")
        return True

    def _discard(self, response: ModelResponse, why: str = "") -> None:
        self._history.add_response(response, keep=False)
        if why:
            self._trace(why)

    def _trace(self, text: str) -> None:
        self._task.trace(StepKind.MODEL, text)

    def _too_small(self, refusal: str) -> ConversationFailed:
        stated, needed = self._task.options.context, self._window.tokens(self._estimate())
        known: int | None
        if stated and stated == self._window.size:
            known, fix = stated, "raise agent.context"
        elif self._model.is_ollama:
            known, fix = self._ollama_context, ollama.ADVICE
        else:
            known, fix = None, "shorten the goal, or use a model with a larger context"
        context = f"the model's context of {known:,} tokens" if known else "the model's context"
        problem = f"{context} is too small for the goal and the tools (about {needed:,} tokens) and a reply"
        return ConversationFailed("; ".join(filter(None, (refusal, problem, fix))))
