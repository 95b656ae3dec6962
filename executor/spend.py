"""Tokens and what they cost."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AliasChoices, Field, NonNegativeFloat

from reactor_core.config import Config
from reactor_core.errors import ReactorError


class Price(Config):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = Field(None, description="input from the cache; by default as input")
    cache_write: NonNegativeFloat | None = Field(
        None, description="input into the cache; by default as input"
    )

    def dearest(self) -> "Price":
        """What to reserve, since only the reply tells how much was cached."""
        return Price(input=max(self.input, self.cache_read or 0, self.cache_write or 0), output=self.output)

    def cost_with_cache(self, input_tokens: int, output_tokens: int, *, read: int, written: int) -> float:
        """`read` and `written` are parts of the input."""
        read = min(read, input_tokens)
        rates = ((read, self.cache_read), (min(written, input_tokens - read), self.cache_write))
        extra = sum(tokens * (rate - self.input) for tokens, rate in rates if rate is not None)
        return self.cost(input_tokens, output_tokens) + extra / 1_000_000

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1_000_000


FREE = Price(input=0, output=0)


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that a model request used."""

    input: int = 0
    """Cached tokens included."""
    output: int = 0
    cost: float | None = None
    """The exact price, where it is known to differ from the `Price`."""

    @property
    def tokens(self) -> int:
        return self.input + self.output


@dataclass(frozen=True, slots=True)
class Reservation:
    """Tokens that are set aside for one model request, before it is sent."""

    input: int
    output: int
    """The request must ask for no more output than this."""
    price: Annotated[Price | None, Field(validation_alias=AliasChoices("price", "tariff"))]
    """A reservation that release 0.1.0 stored for a remote run calls it `tariff`."""
    day: str
    limits_cost: bool = False
    """A cost budget rests on `price`, so the request must not be served at a higher one."""

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def cost(self) -> float:
        return self.price.cost(self.input, self.output) if self.price else 0.0


class BudgetSpent(ReactorError):
    """The next model request does not fit a budget. The message names the budget."""

    def __init__(self, message: str, *, per_run: bool) -> None:
        super().__init__(message)
        self.per_run = per_run
