"""The daemon's run slots, shared fairly between rules."""

from collections import OrderedDict
from typing import Generic

from executor.guards.queue import RuleQueue, T

_KEPT_FREE = 8  # One slot in this many is only for rules with nothing running.


class Slots(Generic[T]):
    """Rules take turns, and one that has nothing running goes first."""

    def __init__(self, runs: int, agents: int) -> None:
        self._runs, self._agents = runs, agents
        self._taken: set[T] = set()
        self._taken_by_agents: set[T] = set()
        self._turns: dict[tuple[bool, bool], OrderedDict[RuleQueue[T], None]] = {
            (busy, agent): OrderedDict() for busy in (False, True) for agent in (True, False)
        }

    def want(self, gate: RuleQueue[T]) -> None:
        if gate.ready and gate.policy:
            self._turns[gate.running > 0, gate.policy.runs_agent][gate] = None

    def next_gate(self) -> RuleQueue[T] | None:
        for (busy, agent), turns in self._turns.items():
            if not turns or self._runs - len(self._taken) <= (self._runs // _KEPT_FREE if busy else 0):
                continue
            if agent and len(self._taken_by_agents) >= self._agents:
                continue
            while turns:
                gate = turns.popitem(last=False)[0]
                # A gate whose state has changed since also stands in the turn that fits it now.
                if gate.ready and gate.policy and (gate.running > 0, gate.policy.runs_agent) == (busy, agent):
                    return gate
        return None

    def take(self, gate: RuleQueue[T], ticket: T, *, agent: bool) -> None:
        gate.running += 1
        self._taken.add(ticket)
        if agent:
            self._taken_by_agents.add(ticket)

    def release(self, gate: RuleQueue[T], ticket: T) -> None:
        if ticket in self._taken:
            gate.running -= 1
            self._taken.remove(ticket)
            self._taken_by_agents.discard(ticket)
            self.want(gate)
