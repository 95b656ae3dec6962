"""An executor with real services, in a temporary folder."""

from dataclasses import replace

from pydantic import TypeAdapter

from executor.actions.base import ActionList
from executor.agents.options import ModelDefaults
from executor.attempt.executor import Executor
from executor.outcome import Checkpoint
from executor.spec.request import Plan, RunRequest
from executor.spec.work import Work
from reactor_core.event import Event
from reactor_core.limits import Limits
from reactor_core.services import Services
from tests.support.backends import in_copy
from tests.support.host import RecordingHost

_CHECKPOINT = TypeAdapter(Checkpoint)


def shell(run, **keys):
    return {"kind": "shell", "run": run, **keys}


def log(text):
    return {"kind": "log", "text": text}


def resumed(request, checkpoint, **changes):
    """The next attempt, from a checkpoint that has been through JSON as a stored one has."""
    stored = _CHECKPOINT.validate_json(_CHECKPOINT.dump_json(checkpoint))
    return replace(request, **{"attempt": request.attempt + 1, "checkpoint": stored, **changes})


class Bench:
    def __init__(self, root):
        self.root = root
        self.workspace = root / "work"
        self.workspace.mkdir()
        (root / "home").mkdir()
        self.services = Services(root / "home", Limits())
        self.executor = Executor(self.services, ModelDefaults())
        self.host = RecordingHost()

    def use_model(self, model):
        self.executor = Executor(self.services, ModelDefaults("scripted", model.url))

    def set_env(self, **values):
        (self.root / "home" / ".env").write_text("".join(f"{n}='{v}'\n" for n, v in values.items()))

    def plan(self, workflows=None, **keys):
        fields = {"base": self.workspace, "workspace": self.workspace}
        fields |= {name: keys.pop(name) for name in ("workspace", "confined", "session") if name in keys}
        lists = {name: TypeAdapter(ActionList).validate_python(a) for name, a in (workflows or {}).items()}
        return Plan("demo", Work.model_validate(keys), workflows=lists, **fields)

    def request(self, payload=None, meta=None, **keys):
        """Takes the keys of a rule's work, of a `Plan` and of a `RunRequest` together."""
        own = {name: keys.pop(name) for name in RunRequest.__slots__ if name in keys}
        event = Event("evt-1", 1_800_000_000.0, payload, meta or {})
        return RunRequest(**{"run_id": "run-1", "key": "k1", **own}, plan=self.plan(**keys), event=event)

    async def execute(self, request):
        return await self.executor.execute(self.host.with_conversation(request), self.host)

    async def run(self, payload=None, meta=None, **keys):
        return await self.execute(self.request(payload, meta, **keys))

    def lines(self, name):
        path = self.workspace / name
        return path.read_text().splitlines() if path.exists() else []

    def lines_in_copy(self, name):
        """A file that only the private copy has."""
        return in_copy(self.services.home, self.workspace / name).read_text().splitlines()

    def recorded(self, *more):
        """All that the host was given to keep, as one text."""
        return repr((self.host.steps, self.host.saved, self.host.handed_over, more))
