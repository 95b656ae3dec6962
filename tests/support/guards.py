"""The dispatcher on a clock that the test moves."""

from collections import defaultdict
from zoneinfo import ZoneInfo

from executor.guards.config import DailyBudget, Guards
from executor.guards.dispatcher import Dispatcher
from executor.guards.ledger import Ledger
from executor.guards.policy import Policy, QueueEntry
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue

MONDAY = 1_799_020_800.0  # 2027-01-04T00:00Z


class DispatcherHarness:
    def __init__(self, zone="UTC", daemon_budget=None, **limits):
        self.now = MONDAY
        self.zone, self.limits = ZoneInfo(zone), Limits(**limits)
        self.daemon_budget = DailyBudget(**(daemon_budget or {}))
        self.policies = {}
        self.started, self.blocked, self.asked, self.replaced = [], {}, [], []
        self.stored_spend, self.stored_starts = {}, defaultdict(dict)
        self.outages = {}
        self.boot()

    def boot(self):
        self.timer_queue = TimerQueue()
        self.ledger = Ledger(self.zone, self.daemon_budget, self._store_spend)
        self.dispatcher = Dispatcher(self, self.ledger, self.timer_queue, self.limits)

    def rule(self, name="rule", high=False, agent=False, retry_delay=2, **keys):
        guards = Guards(**keys)
        self.policies[name] = Policy(name, guards, guards.budget, high, agent, retry_delay=retry_delay)
        self.dispatcher.configure(name, self.policies[name], self.now)
        return self

    def match(self, rule="rule", lane="", entity=None, **keys):
        entity = lane if entity is None else entity
        if entry := self.dispatcher.gathering(rule, lane, entity):
            self.dispatcher.extend(entry, 0, self.now)
        else:
            self.dispatcher.submit(entry := QueueEntry(rule, self.now, lane, entity, **keys), self.now)
        return entry

    def finish(self, entry):
        self.dispatcher.finish(entry, self.now)

    def approve(self, entry):
        self.dispatcher.approve(entry, self.now)

    def advance(self, seconds):
        end = self.now + seconds
        while (due := self.timer_queue.next_due()) is not None and due <= end:
            self.now = max(self.now, due)
            self.timer_queue.run_next(self.now)
        self.now = end

    def on_start(self, entry, now):
        self.started.append(entry)

    def on_block(self, entry, reason, message, now):
        self.blocked[entry] = reason

    def on_wait(self, entry, why, now):
        pass

    def on_ask(self, entry, now):
        self.asked.append(entry)

    def on_replace(self, entry, now):
        self.replaced.append(entry)

    def on_outage(self, rule, text, now):
        self.outages[rule] = text

    def when_stored(self, step):
        step(self.now)

    def on_cooldown(self, rule, lane, started):
        if started is None:
            del self.stored_starts[rule][lane]
        else:
            self.stored_starts[rule][lane] = started

    def _store_spend(self, day, rule, spend):
        self.stored_spend[day, rule] = (spend.runs, spend.tokens, spend.cost)
