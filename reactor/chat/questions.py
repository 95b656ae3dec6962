"""The stored record of each request for approval that was put to the chat, and the limits on their number."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from secrets import compare_digest, token_urlsafe

from reactor.engine.runs.run import Run
from reactor.store.records import Status
from reactor.store.state import StateMap

APPROVE, REJECT = "Approve", "Reject"
MAX_UNANSWERED_OF_RULE, MAX_UNANSWERED = 5, 30
LIMIT_WINDOW = 3600.0
_MAX_KEPT = 200


@dataclass(frozen=True, slots=True)
class Question:
    """One request of one run, with its message. The names of its fields are stored."""

    run: int
    rule: str
    expires: float
    """It tells this request from any other of the run."""
    asked: float
    buttons: dict[str, str]
    """A random code for each label."""
    trace_length: int
    body: str
    """What the message shows. It is emptied once the message shows the outcome too."""
    message: str | None = None
    """The message's id, once it has been sent."""
    outcome: str | None = None
    answered: bool = False
    """The owner has approved or rejected it, in the chat or elsewhere."""
    last_press: str | None = None

    @classmethod
    def of(cls, run: Run, body: str, trace_length: int, now: float) -> "Question":
        buttons = {label: token_urlsafe(18) for label in (APPROVE, REJECT)}
        return cls(run.number, run.rule, run.due, now, buttons, trace_length, body)

    def is_asked_by(self, run: Run | None) -> bool:
        return run is not None and run.status is Status.AWAITING_APPROVAL and run.due == self.expires


class Questions:
    """The open questions, and the latest closed ones, which explain why an old button does nothing."""

    def __init__(self, stored: StateMap) -> None:
        self._stored = stored
        self._questions = {key: Question(**fields) for key, fields in stored.items()}

    def __iter__(self) -> Iterator[Question]:
        return iter(list(self._questions.values()))

    def of_run(self, run: Run) -> Question | None:
        return self._questions.get(_key(run.number, run.due))

    def with_code(self, code: str) -> tuple[Question, str] | None:
        """The question that has a button with this code, and that button's label."""
        for question in self._questions.values():
            for label, known in question.buttons.items():
                if code.isascii() and compare_digest(known, code):
                    return question, label
        return None

    def has_room(self, rule: str, now: float) -> bool:
        """A message counts while it is open. One that ends without an answer counts for an hour."""
        counted = [
            each.rule
            for each in self._questions.values()
            if each.outcome is None or (not each.answered and now - each.asked < LIMIT_WINDOW)
        ]
        return len(counted) < MAX_UNANSWERED and counted.count(rule) < MAX_UNANSWERED_OF_RULE

    def add(self, question: Question) -> None:
        self._put(question)
        closed = [key for key, each in self._questions.items() if not each.body]
        for key in closed[:-_MAX_KEPT]:
            del self._questions[key]
            self._stored.remove(key)

    def update(self, question: Question, **changes: object) -> None:
        """Changes the record as it is now, which may be newer than the given one."""
        if current := self._questions.get(_key(question.run, question.expires)):
            self._put(replace(current, **changes))  # type: ignore[arg-type]

    def _put(self, question: Question) -> None:
        self._questions[key := _key(question.run, question.expires)] = question
        self._stored.put(key, asdict(question))


def _key(run: int, expires: float) -> str:
    return f"{run} {expires!r}"
