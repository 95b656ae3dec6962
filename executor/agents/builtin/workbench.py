"""The agent's hands. Files too are touched only by a process in the sandbox.

So the kernel, not a comparison of paths, has the last word on links, `..` and races, and a FIFO
can stall only that process.
"""

import anyio.to_thread

from executor.agents.base import Task
from reactor_core.errors import Repairable
from reactor_core.processes import Completed

_FILE_TIMEOUT = 60

# One stream keeps errors in their place among the output.
_COMMAND = 'exec /bin/sh -c "$1" 2>&1'
_REQUIRE_FILE = """
[ -e "$1" ] || { echo "no such file or folder" >&2; exit 1; }
[ -f "$1" ] || { echo "not a regular file" >&2; exit 1; }
"""
_READ = f"""
if [ -d "$1" ]; then ls -Ap "$1/" | tail -n "+$2" | head -c "$3"; exit; fi
{_REQUIRE_FILE}
exec <"$1"
tail -n "+$2" | head -c "$3"
"""
_READ_WHOLE = f'{_REQUIRE_FILE} exec cat "$1"'
_WRITE = """
if [ -e "$1" ] && [ ! -f "$1" ]; then echo "not a regular file" >&2; exit 1; fi
[ -d "$2" ] || mkdir -p "$2" || exit
exec cat >"$1"
"""
_SEARCH = """
grep -rnHIE -D skip --include="$3" --exclude-dir=.git --exclude-dir=node_modules --exclude-dir=.venv \
    -e "$2" -- "$1" | head -c "$4"
"""


class Workbench:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.environment = task.services.environment

    async def command(self, command: str, timeout: float) -> Completed:
        return await self._sh(_COMMAND, command, timeout=timeout, env=self._task.env, end_leftovers=True)

    async def read(self, path: str, *, first_line: int, size: int) -> bytes:
        return _output(path, await self._sh(_READ, await self._locate(path), str(first_line), str(size)))

    async def read_whole(self, path: str) -> bytes:
        return _output(path, await self._sh(_READ_WHOLE, await self._locate(path)))

    async def write(self, path: str, data: bytes) -> None:
        target = await self._locate(path, write=True)
        _output(path, await self._sh(_WRITE, target, target.rpartition("/")[0] or "/", stdin=data))

    async def search(self, pattern: str, path: str, glob: str, *, size: int) -> bytes:
        await self._locate(path)
        # Matches name their files the way the model named the folder.
        place = path if path.startswith(("/", ".")) else f"./{path}"
        done = await self._sh(_SEARCH, place, pattern, glob.removeprefix("**/"), str(size))
        return done.stdout or _output("the search", done)

    def check_size(self, path: str, size: int) -> None:
        if size > (limit := self._task.services.limits.body_size):
            raise Repairable(f"{path} would be larger than limits.body_size ({limit.human_readable()})")

    async def _locate(self, path: str, *, write: bool = False) -> str:
        """The absolute path. Asking first gives a clear refusal, where a sandbox may just show nothing."""
        _require_text(path)
        target = self._task.workspace / path
        sandbox = self._task.sandbox
        if sandbox and not await anyio.to_thread.run_sync(sandbox.allows, target, write):
            access = "write" if write else "read"
            raise Repairable(
                f"the sandbox does not let you {access} {path}; your workspace is {self._task.workspace}"
            )
        return str(target)

    async def _sh(
        self,
        script: str,
        *arguments: str,
        stdin: bytes = b"",
        timeout: float = _FILE_TIMEOUT,
        env: dict[str, str] | None = None,
        end_leftovers: bool = False,
    ) -> Completed:
        _require_text(*arguments)
        task = self._task
        return await task.services.processes.run(
            ["/bin/sh", "-c", script, "sh", *arguments],
            cwd=task.workspace,
            env=env or {},
            stdin=stdin,
            timeout=timeout,
            sandbox=task.sandbox,
            end_leftovers=end_leftovers,
        )


def _require_text(*arguments: str) -> None:
    if any("\0" in argument for argument in arguments):
        raise Repairable("a path, pattern or command cannot hold a NUL character")


def _output(subject: str, done: Completed) -> bytes:
    # A pipeline ends with the status of its last part, so a complaint without output is a failure too.
    if done.exit_code or (done.stderr and not done.stdout):
        raise Repairable(f"{subject}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
