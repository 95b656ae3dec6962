"""Puts the connections that a list of hosts refused into the trace."""

from collections.abc import Callable

from executor.excerpt import one_line
from reactor_core import clock
from reactor_core.environment import Environment
from reactor_core.network.policy import HostRefused
from reactor_core.trace import Step, StepKind

_MAX_HOSTS = 50


class RefusalLog:
    """Traces each refused host once, since programs try again and again."""

    def __init__(self, step: Callable[[Step], None], environment: Environment) -> None:
        self._step = step
        self._environment = environment
        self._seen: set[str] = set()

    def __call__(self, refusal: HostRefused) -> None:
        if refusal.target in self._seen or len(self._seen) > _MAX_HOSTS:
            return
        self._seen.add(refusal.target)
        text, host = (one_line(each, self._environment, 400) for each in (str(refusal), refusal.target))
        if len(self._seen) > _MAX_HOSTS:
            text += "; further refused hosts are not listed"
        self._step(Step(clock.now(), StepKind.NETWORK, text, False, {"host": host}))
