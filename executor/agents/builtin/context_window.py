"""How much a model can read at once, as far as that is known, and how full its context is."""

from dataclasses import dataclass

_OUTPUT_SHARE = 0.25
_TARGET_SHARE = 0.5
"""Room is made seldom and amply, since each time the provider's cache of the prompt is lost."""
_SHRINK = 0.75
_MARGIN, _TEMPLATE_TOKENS = 1.2, 256
# A count that is further from the estimate is taken for a server's mistake.
_MIN_RATIO, _MAX_RATIO = 0.5, 3.0


@dataclass(slots=True)
class ContextWindow:
    """Turns estimates, which know no tokenizer, into the tokens of one model. It learns from each count."""

    size: int | None
    """In tokens. None until a setting, the list of models or the server has told."""
    max_output: int
    _ratio: float = 1.0
    _counted: int = 0
    """The estimate of the messages that the ratio was measured on."""

    def tokens(self, estimate: int) -> int:
        """Text that the server has not yet counted may be denser than the rest."""
        new = max(0, estimate - self._counted)
        return int((estimate - new) * self._ratio + new * max(self._ratio, 1))

    def learn(self, estimate: int, counted: int) -> None:
        self._ratio, self._counted = min(max(counted / estimate, _MIN_RATIO), _MAX_RATIO), estimate

    def forget_count(self) -> None:
        """Call it when messages were dropped."""
        self._counted = 0

    def needs_room(self, estimate: int) -> bool:
        return self.size is not None and self.tokens(estimate) > self._input_limit(self.size)

    def is_exceeded(self, estimate: int) -> bool:
        return self.size is not None and self.tokens(estimate) >= self.size

    def room(self, estimate: int) -> tuple[int, int]:
        """The estimate to shrink to, and the largest one that fits."""
        limit = self._input_limit(self.size) / max(self._ratio, 1) if self.size else estimate
        return int(min(limit, estimate) * _TARGET_SHARE), int(limit)

    def output_cap(self, estimate: int) -> int:
        """Many servers refuse a request whose input and cap together pass the context."""
        if self.size is None:
            return self.max_output
        free = max(self.size * _OUTPUT_SHARE, self.size - self.tokens(estimate) * _MARGIN - _TEMPLATE_TOKENS)
        return max(1, min(self.max_output, int(free)))

    def overflowed(self, estimate: int) -> None:
        """The server has refused this much. Its message is not read, since each has its own words."""
        refused = self.tokens(estimate) + self.output_cap(estimate)
        self.size = int(min(refused, self.size or refused) * _SHRINK)

    def _input_limit(self, size: int) -> int:
        return size - min(self.max_output, int(size * _OUTPUT_SHARE))
