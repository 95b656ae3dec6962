"""What the owner asks of a daemon with many rules, many needs and a long history."""

from functools import partial

from benchmarks import daemon
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon, Rule
from benchmarks.interfaces import Request, Survey
from benchmarks.load import send
from benchmarks.results import Feature

_DAYS = 30
_RUNS_OF_A_RULE = 50
_ENV = {"REACTOR_LIMITS__HISTORY_SIZE": "4GiB"}


async def status(bench: Bench) -> list[Feature]:
    """status, doctor, spend, history by date and dismiss, with 10,000 rules"""
    survey = Survey(bench)
    for count in bench.sizes(1000):
        rules, tenth = _rules(count), count // 10
        async with daemon.start(bench, rules) as reactor:
            await reactor.seconds_to_finish([reactor.post(b"{}", "/hooks/work")], count - 2 * tenth)
        reactor.stored.repeat_history(_RUNS_OF_A_RULE)
        reactor.stored.repeat_spend(_DAYS)
        requests = _requests(count, runs=(count - 2 * tenth) * _RUNS_OF_A_RULE)
        async with daemon.start(bench, rules, reactor.folder, env=_ENV) as reactor:
            await send(reactor, [reactor.post(b"{}", "/hooks/ask")], 1)
            await _fail(tenth, reactor)
            await survey.ask_daemon(reactor, requests)
            await survey.ask_daemon(reactor, [_dismiss(tenth)])
        await survey.ask_embedded(reactor.folder, rules, requests, _ENV)
    return survey.rows


def _rules(count: int) -> list[Rule]:
    """A tenth of them fail, and a tenth ask for approval."""
    failing = {"actions": [{"kind": "shell", "run": "false"}]}
    kinds: list[tuple[str, int, Rule]] = [("fail", 1, failing), ("ask", 1, {"risk": "high"}), ("work", 8, {})]
    return [
        daemon.hook_rule(f"{path}-{number}", source={"kind": "webhook", "path": path}, **keys)
        for path, tenths, keys in kinds
        for number in range(count * tenths // 10)
    ]


async def _fail(rules: int, reactor: Daemon) -> None:
    """Leaves one failed run of each failing rule on the list."""
    await reactor.fetch("/api/dismiss", "POST", {"everything": True})
    await reactor.seconds_to_finish([reactor.post(b"{}", "/hooks/fail")], rules)


def _requests(rules: int, runs: int) -> list[Request]:
    by_rules = partial(Request, size=rules, counting="rules")
    by_runs = partial(Request, size=runs, counting="runs")
    overview = ("overview", "activity?hours=169", "runs?limit=6", "spend?since=7d&limit=207")
    return [
        by_rules("what needs you", shows="running", cli="status", http="GET status", page=overview),
        by_rules("doctor", shows="fail-", cli="doctor", http="GET doctor", is_instant=False),
        by_rules(
            f"spend of {_DAYS} days",
            shows="work-",
            cli=f"spend --since {_DAYS}d",
            http=f"GET spend?since={_DAYS}d",
            python=("spend", {"since": f"{_DAYS}d"}),
            page=[f"spend?since={_DAYS}d&limit=207"],
            is_instant=False,
        ),
        by_runs(
            "history since a time",
            shows="fail-",
            cli="history --since 1h",
            http="GET runs?since=1h",
            python=("history", {"since": "1h"}),
            page=["runs?since=1h&limit=51"],
        ),
        by_runs(
            "history until a time before all runs",
            shows="",
            cli="history --until 2d",
            http="GET runs?until=2d",
            python=("history", {"until": "2d"}),
            page=["runs?until=2d&limit=51"],
        ),
    ]


def _dismiss(runs: int) -> Request:
    return Request(
        "dismiss all",
        runs,
        "failed runs",
        shows=str(runs)[-3:],
        cli="dismiss --all",
        http="POST dismiss",
        body={"everything": True},
        before=partial(_fail, runs),
    )
