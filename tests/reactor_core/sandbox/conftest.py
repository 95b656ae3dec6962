from dataclasses import dataclass, replace

import pytest

from reactor_core.limits import Limits
from reactor_core.processes import Processes
from reactor_core.sandbox import Sandbox
from tests.support.children import working_in


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "work space"
    folder.mkdir()
    yield folder
    for process in working_in(folder):
        process.kill()


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "reactor"
    folder.mkdir()
    (folder / "token").write_text("owner-secret")
    return folder


@pytest.fixture
async def processes(home):
    processes = Processes(home, Limits())
    yield processes
    await processes.close()


@dataclass
class Jail:
    kind: str
    processes: Processes
    sandbox: Sandbox

    def allow(self, **changes):
        self.sandbox = replace(self.sandbox, **changes)

    async def run(self, command, timeout=120, **options):
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        workspace = self.sandbox.workspace
        return await self.processes.run(argv, cwd=workspace, timeout=timeout, sandbox=self.sandbox, **options)

    async def output(self, command, **options):
        done = await self.run(command, **options)
        assert done.exit_code == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    async def refuses(self, command):
        """The mark shows that the sandbox came up, and that it was the command that failed."""
        return (
            await self.output(f"if ( {command} ) >/dev/null; then echo done; else echo refused; fi")
            == "refused"
        )

    async def problem(self):
        return await self.processes.sandbox_problem(self.sandbox)


@pytest.fixture(params=["bubblewrap", "landlock"])
async def jail(request, monkeypatch, processes, home, workspace):
    monkeypatch.setenv("REACTOR_SANDBOX", request.param)
    jail = Jail(request.param, processes, Sandbox(workspace, home / "homes" / "rule", hidden=(home,)))
    if await processes.sandbox_kind() is None:
        pytest.skip(await jail.problem())
    return jail


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """A home as a developer has it."""
    folder = tmp_path / "user"
    for name in (".ssh/id_ed25519", ".config/gh/hosts.yml", ".cargo/credentials.toml", "Documents/diary"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("private")
    monkeypatch.setenv("HOME", str(folder))
    return folder
