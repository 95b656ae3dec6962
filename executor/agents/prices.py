"""What models cost, from the list that ships in genai-prices and never from the network.

The first look-up imports that list, which is slow: on the event loop, make it in a thread.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

from executor.spend import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_INPUT_RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


def listed_price(name: str, *, provider: str | None = None, url: str | None = None) -> Price | None:
    """The model's highest listed rates, over tiers, hours and cache writes. None if it is not listed.

    Give the provider's id, or else the server's URL.
    """
    from genai_prices.types import TieredPrices

    if not (listing := _listing(name, provider, url)):
        return None
    listed = listing[1].prices
    price_lists = [each.prices for each in listed] if isinstance(listed, list) else [listed]

    def rates(*keys: str) -> list[float]:
        found = []
        for rate in (getattr(prices, key) for prices in price_lists for key in keys):
            if isinstance(rate, TieredPrices):
                found += [rate.base, *(tier.price for tier in rate.tiers)]
            elif rate is not None:
                found.append(rate)
        return [float(rate) for rate in found]

    inputs, outputs = rates(*_INPUT_RATES), rates("output_mtok", "output_reasoning_mtok")
    return Price(input=max(inputs), output=max(outputs)) if inputs and outputs else None


def listed_cost(
    usage: object, name: str, *, provider: str | None = None, url: str | None = None
) -> float | None:
    """What a reply costs at this hour, cache discounts included. None if that cannot be told.

    `usage` has `input_tokens` (cached ones included) and `output_tokens`, and may have
    `cache_read_tokens` and `cache_write_tokens`.
    """
    if not (listing := _listing(name, provider, url)):
        return None
    listed_provider, model = listing
    try:
        return float(model.calc_price(usage, listed_provider).total_price)
    except ValueError:  # the server's counts contradict each other
        return None


@lru_cache(maxsize=256)
def _listing(name: str, provider: str | None, url: str | None) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, provider, url)
    except LookupError:
        return None
