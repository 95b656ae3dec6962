"""`reactor spend`, and the history of a period."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

from reactor import Reactor
from tests.support.hook_rules import hook_rule

DAY = 86400


def test_spend_and_history_cover_the_period_that_is_asked_for(daemon):
    daemon.start([hook_rule(), hook_rule(name="other")], env={"REACTOR_TIMEZONE": "UTC"})
    for name in ["job", "other"] * 5:
        daemon.wait(daemon.fire(name))
    daemon.stop()
    days = [(datetime.now(UTC) - timedelta(days=back)).date().isoformat() for back in (3, 20)]
    with closing(sqlite3.connect(daemon.home / "reactor.db")) as db, db:
        db.execute("UPDATE runs SET created = ? - (10 - id) * ?", (time.time(), DAY))
        db.execute("DELETE FROM runs WHERE id IN (5, 6)")
        rows = [(days[0], "other", 2, 900, 0.5), (days[0], "", 2, 900, 0.5), (days[1], "gone", 1, 70, 2.0)]
        db.executemany("INSERT INTO spend VALUES (?, ?, ?, ?, ?)", rows)
    daemon.start()

    def listed(query):
        return [int(run["id"].removeprefix("run-")) for run in daemon.api("GET", f"runs?{query}")]

    for back in range(12):
        kept = [10, 9, 8, 7, 4, 3, 2, 1]
        assert listed(f"since={back}d12h") == [n for n in kept if 10 - n <= back]
        assert listed(f"until={back}d12h") == [n for n in kept if 10 - n > back]
    assert listed("since=8d12h&until=12h&rule=job&before=run-9") == [7, 3]
    assert listed("since=2999-01-01") == [] and len(listed("since=0001-01-01")) == 8
    history = daemon.cli("history", "--since", days[0], "--until", "36h", "--json").stdout
    assert [run["id"] for run in json.loads(history)] == ["run-8", "run-7"]
    assert "neither a duration nor a date" in daemon.cli("history", "--since", "7").stderr

    report = daemon.api("GET", "spend")
    assert report["total"] == {"runs": 12, "tokens": 900, "cost": 0.5} and not report["pruned"]
    assert [(each["rule"], each["runs"]) for each in report["rules"]] == [("other", 7), ("job", 5)]
    assert report["days"][0] == {"day": days[0], "runs": 2, "tokens": 900, "cost": 0.5}
    assert daemon.api("GET", "spend?limit=1") == report | {"rule_count": 2, "rules": report["rules"][:1]}
    shown = daemon.cli("spend", "--since", "90d")
    assert "13 runs, 970 tokens, $2.50" in shown.stdout and "gone 1 70 $2.00" in " ".join(
        shown.stdout.split()
    )
    assert "Earlier days are not kept" in shown.stderr


async def test_a_program_gets_the_same_with_dates_and_times(tmp_path):
    async with Reactor(home=tmp_path / "home") as app:
        await app.define(hook_rule(workspace=str(tmp_path)))
        run = await app.wait((await app.run("job", {"n": 1})).id)
        later = run.created_at + timedelta(seconds=1)
        assert await app.history(since=later) == []
        assert [each.id for each in await app.history(since="1h", until=later)] == [run.id]
        assert (await app.spend(later.date() - timedelta(days=2)))["total"]["runs"] == 1
