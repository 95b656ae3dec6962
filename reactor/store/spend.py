"""Sums of what the rules have spent. They use a connection of their own, so that no other read waits."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from reactor.store import database
from reactor_core.errors import StorageError

# The account without a name is the daemon's. It repeats what the rules have spent.
_SUMS = """
    SELECT {0}, sum(runs) AS r, sum(tokens) AS t, round(sum(cost), 6) AS c FROM spend
    WHERE day >= ? AND rule != '' AND (runs OR tokens OR cost) GROUP BY {0} ORDER BY {1}
"""


class SpendSum(NamedTuple):
    """What was spent by one rule, or on one day."""

    name: str
    runs: int
    tokens: int
    cost: float


async def spend_sums(path: Path, first_day: str) -> tuple[list[SpendSum], list[SpendSum]]:
    """By rule, the most expensive first, and by day, the oldest first."""

    def read(db: sqlite3.Connection) -> tuple[list[SpendSum], list[SpendSum]]:
        db.execute("BEGIN")  # Both lists see the same commits.
        by_rule = db.execute(_SUMS.format("rule", "c DESC, t DESC, r DESC, rule"), (first_day,)).fetchall()
        by_day = db.execute(_SUMS.format("day", "day"), (first_day,)).fetchall()
        return list(map(SpendSum._make, by_rule)), list(map(SpendSum._make, by_day))

    try:
        async with database.connect(database.reader(path)) as connection:
            return await connection.call(read)
    except sqlite3.Error as error:
        raise StorageError(f"the database cannot be read: {error}") from error
