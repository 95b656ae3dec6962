"""When the next message of a topic may go. It reads no clock."""

from collections import deque

from reactor.alerts.notice import Topic

_WINDOW = 3600.0
_FIRST_PAUSE = 30.0
_FLOOD = 10  # After a message with more notices than this, more are likely on their way.
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 600.0
# The messages an hour that go at once, and the longest pause between the rest.
_ALLOWANCES = {
    Topic.DISK: (10, 900.0),
    Topic.APPROVALS: (5, 900.0),
    Topic.INCIDENTS: (10, 900.0),
    Topic.ANSWERS: (30, 60.0),
}


class Pace:
    def __init__(self, topic: Topic) -> None:
        self.next_at = 0.0
        self._free, self._longest_pause = _ALLOWANCES[topic]
        self._sent: deque[float] = deque()
        self._retry = _FIRST_RETRY

    def spare(self, now: float) -> int:
        """How many more messages would go without a pause; negative when that is overdrawn."""
        while self._sent and self._sent[0] <= now - _WINDOW:
            self._sent.popleft()
        return self._free - len(self._sent)

    def sent(self, now: float, notices: int = 1) -> None:
        self._sent.append(now)
        self._retry = _FIRST_RETRY
        spare = self.spare(now)
        pause = min(_FIRST_PAUSE * 2 ** max(-spare, 0), self._longest_pause)
        self.next_at = now if spare > 0 and notices <= _FLOOD else now + pause

    def failed(self, now: float) -> None:
        self.next_at = now + self._retry
        self._retry = min(2 * self._retry, _LONGEST_RETRY)
