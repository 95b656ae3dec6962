"""Reports the addresses of the `notify` setting that get no notices."""

from reactor.engine.problems import ProblemKind, Problems
from reactor_core import clock


class AddressHealth:
    """Keeps the list of what needs the owner in step with how the last notice to each address ended."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._causes: dict[int, str] = {}

    def record(self, number: int, cause: str | None) -> None:
        """`cause` is None if a notice has arrived."""
        if cause:
            self._causes[number] = cause
        elif self._causes.pop(number, None) is None:
            return
        if self._causes:
            text = f"notices do not arrive: {'; '.join(self._causes.values())}"
            self._problems.report(ProblemKind.NOTIFY, text, clock.now())
        else:
            self._problems.resolve(ProblemKind.NOTIFY)
