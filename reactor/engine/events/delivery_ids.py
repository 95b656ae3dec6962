"""Remembers delivery ids, so that a repeated delivery starts nothing."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b

from reactor.store.journal import Journal
from reactor.store.reads import StoreReader
from reactor.store.records import DeliveryRecord
from reactor.store.state import StateMap
from reactor.store.tables import DELIVERIES
from reactor_core import clock
from reactor_core.event import Json
from reactor_core.limits import Limits

_MAX_IDS_PER_QUERY = 500
_MAX_EARLIER_FEEDS = 8
EARLIER_FEEDS = "earlier_feeds"
"""A key of a hook's state: the earlier keys of its feed, each with the last event before the edit."""


def delivery_digest(scope: str, delivery_id: str) -> bytes:
    """What is stored for an id. Equal ids in two scopes are two deliveries."""
    return blake2b(f"{scope}{delivery_id}".encode(errors="surrogatepass"), digest_size=16).digest()


def inherit_delivery_ids(
    state: StateMap, old_key: str, old_state: Mapping[str, Json], last_event: int
) -> None:
    """Lets the feed with this `state` know the ids that another has had so far."""
    earlier = {**state.get(EARLIER_FEEDS, {}), **old_state.get(EARLIER_FEEDS, {}), old_key: last_event}
    state.put(EARLIER_FEEDS, dict(sorted(earlier.items(), key=lambda each: each[1])[-_MAX_EARLIER_FEEDS:]))


class DeliveryIds:
    """The digests of the delivery ids that came within `limits.delivery_id_time`."""

    def __init__(self, journal: Journal, reads: StoreReader, limits: Limits) -> None:
        self._journal = journal
        self._reads = reads
        self._limits = limits

    async def find(self, digests: Sequence[bytes]) -> dict[bytes, DeliveryRecord]:
        """The record of each known digest. It sees only what is on disk."""
        since, found = clock.cautious_now() - self._limits.delivery_id_time, {}
        for first in range(0, len(digests), _MAX_IDS_PER_QUERY):
            found.update(await self._reads.deliveries(digests[first : first + _MAX_IDS_PER_QUERY], since))
        return found

    async def find_inherited(
        self, earlier_feeds: Mapping[str, int], ids: Mapping[bytes, str]
    ) -> dict[bytes, DeliveryRecord]:
        """What a hook knew of these ids before an edit. `ids` and the result go by today's digests."""
        wanted = {
            delivery_digest(key, delivery_id): (digest, last_event)
            for key, last_event in earlier_feeds.items()
            for digest, delivery_id in ids.items()
        }
        found = sorted((await self.find(list(wanted))).items(), key=lambda each: each[1].event)
        # A later id came for another rule, which has kept the earlier auth.
        return {wanted[old][0]: record for old, record in found if record.event <= wanted[old][1]}

    def add(self, digest: bytes, event: int, now: float) -> None:
        self.put(digest, DeliveryRecord(event, now, None))

    def put(self, digest: bytes, record: DeliveryRecord | None) -> None:
        """None forgets the id."""
        self._journal.put(DELIVERIES, (digest,), record and record.to_row())
