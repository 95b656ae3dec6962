"""Remembers delivery ids, so that a repeated delivery starts nothing."""

from collections.abc import Sequence
from hashlib import blake2b

from reactor.store.journal import Journal
from reactor.store.reads import StoreReader
from reactor.store.records import DeliveryRecord
from reactor.store.tables import DELIVERIES
from reactor_core import clock
from reactor_core.limits import Limits

_MAX_IDS_PER_QUERY = 500


def delivery_digest(scope: str, delivery_id: str) -> bytes:
    """What is stored for an id. Equal ids in two scopes are two deliveries."""
    return blake2b(f"{scope}{delivery_id}".encode(errors="surrogatepass"), digest_size=16).digest()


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

    def add(self, digest: bytes, event: int, now: float) -> None:
        self.put(digest, DeliveryRecord(event, now, None))

    def put(self, digest: bytes, record: DeliveryRecord | None) -> None:
        """None forgets the id."""
        self._journal.put(DELIVERIES, (digest,), record and record.to_row())
