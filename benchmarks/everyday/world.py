"""The real things that the steps act on: the daemon, its clock, its files and its target."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.children import spawn
from benchmarks.daemon import COMMAND, Daemon, environment
from benchmarks.everyday.model import Due, Fault, Kind, Model, RuleModel, marks_in
from benchmarks.everyday.rule_files import LOG_NAME, rule_text
from benchmarks.everyday.target import Target
from benchmarks.programs.shifted_clock import ShiftedClock
from benchmarks.wire import Reply, ask

_PATIENCE = 45.0
_POLL_INTERVAL = 0.02

Unmet = Callable[[], Awaitable[Fault | None]]


class World:
    """Each method returns once the daemon, if it runs, has taken in what the method did."""

    def __init__(self, folder: Path, model: Model, target: Target) -> None:
        self.folder, self.model, self.target = folder, model, target
        self.clock = ShiftedClock(folder / "clock")
        self.slept = 0.0
        self.served = folder / "rules"
        self.served.mkdir()
        self.running = False
        self.daemon: Daemon
        self._process = ExitStack()
        self._stored_marks: set[str] = set()
        self._last_event = 0

    async def start(self) -> None:
        (self.folder / "home/daemon.json").unlink(missing_ok=True)
        command = [*self.clock.prefix, *COMMAND, "serve", self.served, "--port", 0]
        child = self._process.enter_context(spawn(command, self.folder, environment(self.folder)))
        self.daemon = Daemon(Bench(self.folder, self.folder, self.folder), child, self.folder)
        await self.daemon.until_listening()
        self.running = True
        await self.until_loaded()

    async def stop(self, how: signal.Signals) -> None:
        await asyncio.to_thread(self.daemon.child.stop, how)
        code = self.daemon.child.process.returncode
        self.close()
        await asyncio.sleep(0.05)  # The target reads what the daemon had sent.
        self.model.kills += how is signal.SIGKILL
        if code != (-how if how is signal.SIGKILL else 0):
            raise Fault(f"{how.name} ended the daemon with {code}")
        lines = self.daemon.child.output.read_text().splitlines()
        if error := next((line for line in lines if "Traceback" in line), None):
            raise Fault(f"the daemon logged an error: {error}")

    def close(self) -> None:
        self.running = False
        self._process.close()

    def sleep(self, seconds: float) -> None:
        self.clock.sleep(seconds)
        self.slept += seconds

    def watched(self, rule: RuleModel) -> Path:
        return self.folder / "watched" / rule.tag

    def log(self, rule: RuleModel) -> Path:
        return self.watched(rule) / LOG_NAME

    def listens(self, rule: RuleModel) -> bool:
        """Whether the daemon is reading the rule's source now."""
        reachable = self.target.accepts if rule.kind is Kind.LIST else not rule.folder_away
        return self.running and rule.served and not rule.paused and reachable

    async def save(self, *rules: RuleModel) -> None:
        """Writes or removes the rules' files."""
        for rule in rules:
            if not rule.broken:  # Otherwise the last good version runs on.
                rule.version += 1
            rule.edit_stored = False
            if rule.served:
                replace_text(self.served / rule.file, rule_text(rule, self.watched(rule), self.target.url))
            else:
                (self.served / rule.file).unlink(missing_ok=True)
        await self.until_loaded()

    def edits_are_stored(self) -> None:
        """Call it when the daemon has answered something that it must store first."""
        for rule in self.model.rules:
            rule.edit_stored = True

    async def command(self, path: str) -> Reply:
        """Asks for something as the owner. The daemon may refuse it, but must not fail."""
        daemon = self.daemon
        reply = await ask(daemon.port, daemon.post(b"", f"/api/{path}", daemon.bearer("owner")))
        if reply.status not in (200, 409):
            raise Fault(f"POST /api/{path} gave {reply.status}: {reply.body!r}")
        return reply

    async def approve_runs(self) -> None:
        for run in await self.daemon.api("runs?status=awaiting-approval&limit=100000"):
            await self.command(f"runs/{run['id']}/approve")

    async def until_loaded(self) -> None:
        async def unmet() -> Fault | None:
            rules = await self.daemon.api("rules")
            shown = {each["name"]: (each["description"], each["state"]) for each in rules}
            mistakes = (await self.daemon.api("status"))["mistakes"]
            for rule in self.model.rules:
                wanted = (f"version {rule.version}", "paused" if rule.paused else "active")
                if (found := shown.pop(rule.name, None)) != (wanted if rule.served else None):
                    return Fault(f"{rule.name} is {found}, but should be {rule.served and wanted}", rule)
                if rule.broken != any(each["file"].endswith(rule.file) for each in mistakes):
                    return Fault(f"the mistakes do not fit {rule.file}: {mistakes}", rule)
            return Fault(f"rules that are in no file: {shown}") if shown else None

        if self.running:
            await self.until(unmet)

    async def until_read(self, rule: RuleModel, mark: str | None = None) -> None:
        """Waits until the daemon has stored that mark, or by default each that is due for the rule."""
        marks = [mark] if mark else [match.mark for match in rule.matches if match.due is Due.ONE]

        async def unmet() -> Fault | None:
            for number, payload in self.daemon.stored.payloads(after=self._last_event):
                self._last_event = number
                self._stored_marks.update(marks_in(payload))
            unread = [each for each in marks if each not in self._stored_marks]
            return Fault(f"the daemon never read {', '.join(unread[:5])}", rule) if unread else None

        await self.until(unmet)

    async def until(self, unmet: Unmet) -> None:
        """Polls until `unmet` gives no fault. One that lasts is raised."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            self.check()
            if (fault := await unmet()) is None:
                return
            if time.monotonic() > deadline:
                raise fault
            await asyncio.sleep(_POLL_INTERVAL)

    def check(self) -> None:
        if self.target.faults:
            raise self.target.faults[0]
        if self.running:
            self.daemon.child.require_alive()


def replace_text(path: Path, text: str) -> None:
    (draft := path.with_name(".draft.tmp")).write_text(text)
    draft.replace(path)
