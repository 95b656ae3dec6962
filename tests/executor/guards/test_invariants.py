"""Random events, approvals, model requests, restarts and clock jumps never break a guard's promise."""

import random
from collections import Counter
from dataclasses import replace
from datetime import datetime

import pytest

from executor.guards.config import Guards
from executor.guards.ledger import Spend
from executor.guards.policy import Stage
from executor.spend import BudgetSpent, Price, Usage
from tests.support.guards import DispatcherHarness

PRICE = Price(input=100, output=400)
DAEMON_TOKENS = 9000


class Model(DispatcherHarness):
    """Keeps its own account of what really started and was spent."""

    def __init__(self, chance):
        super().__init__("America/New_York", {"tokens_per_day": DAEMON_TOKENS}, runs=4, agents=2)
        self.chance = chance
        self.entries, self.done, self.approved = [], set(), set()
        self.last_start, self.runs, self.tokens, self.cost = {}, Counter(), Counter(), Counter()
        self.spends, self.requests, self.run_tokens = {}, [], Counter()
        self.starts = Counter()
        for name in "abc":
            self.rule(name, chance.random() < 0.3, chance.random() < 0.7, **self.random_guards())

    def random_guards(self):
        pick = self.chance.choice
        guards = {
            "overlap": pick([None, "queue", "latest", "skip", "replace", "parallel"]),
            "approval_timeout": pick([30, 3600]),
            "budget": {
                "runs_per_day": pick([None, 3, 30]),
                "tokens_per_run": pick([None, 1500]),
                "tokens_per_day": pick([None, 4000]),
                "cost_per_day": pick([None, 0.5]),
            },
        }
        guards |= pick([{}, {"cooldown": 20}, {"cooldown": 20, "on_cooldown": pick(["skip", "defer"])}])
        return guards | pick([{}, {}, {"debounce": 5}, {"batch": {"size": 3}}, {"active": {"hours": "6-22"}}])

    def at(self, stage):
        return [entry for entry in self.entries if entry.stage is stage]

    def day(self):
        return datetime.fromtimestamp(self.now, self.zone).date()

    def on_start(self, entry, now):
        policy, lane = self.policies[entry.rule], (entry.rule, entry.lane)
        assert entry not in self.done and entry not in self.blocked
        assert entry in self.approved or not policy.needs_approval
        if not entry.has_started:
            if policy.guards.cooldown and lane in self.last_start:
                assert now - self.last_start[lane] >= policy.guards.cooldown
            if policy.guards.active:
                assert 6 <= datetime.fromtimestamp(now, self.zone).hour < 22
            self.last_start[lane] = now
        self.starts[entry] += 1
        self.runs[entry.rule, self.day()] += self.starts[entry] != 2  # The first retry is free.
        assert self.runs[entry.rule, self.day()] <= (policy.budget.runs_per_day or 10**9)

    def on_cooldown(self, rule, lane, started):
        super().on_cooldown(rule, lane, started)
        if started is not None and self.last_start.get((rule, lane), started) > started:
            self.last_start[rule, lane] = started
        if started is None:  # It had ended, and a clock that is set back does not bring it back.
            assert self.now - self.last_start.pop((rule, lane)) >= 20

    def check(self):
        running = self.at(Stage.RUNNING)
        assert len(running) <= 4
        assert sum(self.policies[entry.rule].starts_agent for entry in running) <= 2
        for (rule, _), count in Counter((entry.rule, entry.lane) for entry in running).items():
            assert count == 1 or self.policies[rule].guards.overlap == "parallel"
        for (rule, _), tokens in self.tokens.items():
            assert tokens <= (
                DAEMON_TOKENS if rule is None else self.policies[rule].budget.tokens_per_day or 10**9
            )
        for (rule, _), cost in self.cost.items():
            assert cost <= (self.policies[rule].budget.cost_per_day or 10**9) + 1e-9
        for entry, tokens in self.run_tokens.items():
            assert tokens <= (self.policies[entry.rule].budget.tokens_per_run or 10**9)

    def event(self):
        pick = self.chance.choice
        lane = pick(["", "", "x"])
        entry = self.match(pick("abc"), lane, lane or pick("12"), recurs=self.chance.random() < 0.3)
        if entry not in self.entries:
            self.entries.append(entry)

    def answer(self):
        if asking := self.at(Stage.AWAITING_APPROVAL):
            self.approved.add(entry := self.chance.choice(asking))
            self.approve(entry)

    def end(self):
        if running := self.at(Stage.RUNNING):
            entry = self.chance.choice(running)
            if self.chance.random() < 0.3:
                self.dispatcher.note_failure(entry, self.chance.choice([None, None, 10, 5000]), self.now)
                self.dispatcher.retry_later(entry, self.now + 2, self.now)
            else:
                self.dispatcher.note_answer(entry, self.now)
                self.done.add(entry)
                self.finish(entry)

    def end_match(self):
        lane = self.chance.choice(["", "x"])
        self.dispatcher.end_match(self.chance.choice("abc"), lane, lane or self.chance.choice("12"))

    def edit_gathering(self):
        policy = self.policies[name := self.chance.choice("abc")]
        new = Guards(**self.chance.choice([{}, {"debounce": 5}, {"batch": {"size": 3}}]))
        guards = policy.guards.model_copy(update={"debounce": new.debounce, "batch": new.batch})
        self.policies[name] = replace(policy, guards=guards)
        self.dispatcher.configure(name, self.policies[name], self.now)

    def request(self):
        if agents := [entry for entry in self.at(Stage.RUNNING) if self.policies[entry.rule].starts_agent]:
            entry = self.chance.choice(agents)
            spend = self.spends.setdefault(entry, Spend())
            size = self.chance.randint(50, 600)
            try:
                held = self.ledger.reserve(self.policies[entry.rule], spend, size, 500, PRICE, self.now)
            except BudgetSpent:
                return
            assert held or self.requests, "it waits although nobody holds a reservation"
            if held:
                self.requests.append((entry, held, self.day()))

    def reply(self, *, lost=False):
        if not self.requests:
            return
        entry, held, day = self.requests.pop(self.chance.randrange(len(self.requests)))
        most = self.chance.random() < 0.5
        used = Usage(*(size if most else self.chance.randint(0, size) for size in (held.input, held.output)))
        self.tokens.update({(entry.rule, day): used.tokens, (None, day): used.tokens})
        self.cost[entry.rule, day] += PRICE.cost(used.input, used.output)
        self.run_tokens[entry] += used.tokens
        if not lost:
            reported = used if self.chance.random() < 0.8 else None
            self.ledger.settle(entry.rule, self.spends[entry], held, reported)

    def pass_time(self):
        self.advance(self.chance.choice([1, 3, 10, 25, 25, 4000, 30000]))

    def jump(self):
        self.now += self.chance.choice([-90000, -3600, -5, 3600, 90000])
        self.advance(0)

    def crash(self):
        while self.requests:
            self.reply(lost=True)
        self.spends = {
            entry: Spend(tokens=each.tokens, cost=each.cost) for entry, each in self.spends.items()
        }
        self.boot()
        self.dispatcher.suspend()
        for (day, rule), spent in self.stored_spend.items():
            self.ledger.restore(day, rule, Spend(*spent))
        for name, policy in self.policies.items():
            self.dispatcher.configure(name, policy, self.now)
            self.dispatcher.queues[name].cooldowns.update(
                sorted(self.stored_starts[name].items(), key=lambda s: s[1])
            )
        for entry in self.entries:
            if entry.stage is not Stage.DONE:
                entry.timer = None
                self.dispatcher.restore(entry)
        for entry in self.at(Stage.RUNNING):
            self.dispatcher.retry_later(entry, self.now, self.now)
        self.dispatcher.resume(self.now)


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in range(0, 200, 50)])
def test_the_guards_hold_and_every_match_ends(seeds):
    started = spent = 0
    for seed in seeds:
        model = Model(chance := random.Random(seed))
        moves = {model.event: 8, model.answer: 3, model.end: 4, model.request: 8, model.reply: 6}
        moves |= {model.pass_time: 4, model.jump: 0.4, model.crash: 0.6}
        moves |= {model.end_match: 0.5, model.edit_gathering: 0.5}
        for move in chance.choices(list(moves), list(moves.values()), k=250):
            move()
            model.check()
        for _ in range(400):
            if len(model.at(Stage.DONE)) == len(model.entries):
                break
            model.end()
            model.advance(7200)
        assert set(model.entries) == model.done | set(model.blocked), f"seed {seed}"
        assert not any(
            queue.entries or queue.lanes or queue.gathering for queue in model.dispatcher.queues.values()
        )
        started, spent = started + len(model.done), spent + sum(model.run_tokens.values())
    assert started > 500 and spent > 100_000
