"""File access and commands for the built-in agent's tools.

Even files are read and written by a process in the sandbox. So the kernel decides about links, `..`
and races, which a comparison of paths cannot do safely. And a FIFO can block only that process.
"""

from dataclasses import replace

import anyio.to_thread

from executor.agents.base import AgentTask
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
_HEADS = """
name=$1 size=$2; shift 2
for folder; do for file in "$folder"/*/"$name"; do
    [ -f "$file" ] && [ -r "$file" ] || continue
    printf '%s\\0' "$file"; head -c "$size" "$file" | tr -d '\\0'; printf '\\0'
done; done
"""
_SEARCH = """
grep -rnHIE -D skip --include="$3" --exclude-dir=.git --exclude-dir=node_modules --exclude-dir=.venv \
    -e "$2" -- "$1" | head -c "$4"
"""


class SandboxedFiles:
    """Reads, writes and searches files and runs commands, all inside the task's sandbox."""

    def __init__(self, task: AgentTask) -> None:
        self.task = task
        # File tools need no network, and a list of hosts would cost each of them a proxy.
        self._offline_sandbox = task.sandbox and replace(task.sandbox, network=False)
        self.environment = task.services.environment.for_model

    async def run_command(self, command: str, timeout: float) -> Completed:
        return await self._sh(_COMMAND, command, timeout=timeout, env=self.task.env, end_leftovers=True)

    async def read(self, path: str, *, first_line: int, size: int) -> bytes:
        return _output(path, await self._sh(_READ, await self._resolve(path), str(first_line), str(size)))

    async def read_whole(self, path: str) -> bytes:
        return _output(path, await self._sh(_READ_WHOLE, await self._resolve(path)))

    async def heads(self, folders: list[str], name: str, *, size: int) -> dict[str, bytes]:
        """The start of the file with this name in each subfolder of the folders, by its path."""
        found = (await self._sh(_HEADS, name, str(size), *folders)).stdout.split(b"\0")
        return {
            path.decode(errors="replace"): head for path, head in zip(found[::2], found[1::2], strict=False)
        }

    async def write(self, path: str, data: bytes) -> None:
        target = await self._resolve(path, write=True)
        _output(path, await self._sh(_WRITE, target, target.rpartition("/")[0] or "/", stdin=data))

    async def search(self, pattern: str, path: str, glob: str, *, size: int) -> bytes:
        await self._resolve(path := self._expanded(path))
        # Matches name their files the way the model named the folder.
        place = path if path.startswith(("/", ".")) else f"./{path}"
        done = await self._sh(_SEARCH, place, pattern, glob.removeprefix("**/"), str(size))
        return done.stdout or _output("the search", done)

    def check_size(self, path: str, size: int) -> None:
        if size > (limit := self.task.services.limits.body_size):
            raise Repairable(f"{path} would be larger than limits.body_size ({limit.human_readable()})")

    def _expanded(self, path: str) -> str:
        """The model is told of these variables, and no shell reads a file tool's path."""
        task = self.task
        known = {"REACTOR_EVENT": task.env.get("REACTOR_EVENT")}
        if task.sandbox:
            known |= {"HOME": str(task.sandbox.home), "TMPDIR": str(task.sandbox.temporary)}
        first, slash, rest = path.partition("/")
        value = known.get(first[1:].strip("{}")) if first.startswith("$") else None
        return f"{value}{slash}{rest}" if value else path

    async def _resolve(self, path: str, *, write: bool = False) -> str:
        """The absolute path. Access is checked here for a clear error: a sandbox may just hide a file."""
        _reject_nul(path)
        target = self.task.workspace / self._expanded(path)
        sandbox = self.task.sandbox
        if sandbox and not await anyio.to_thread.run_sync(sandbox.allows, target, write):
            access = "write" if write else "read"
            raise Repairable(
                f"the sandbox does not let you {access} {path}; your workspace is {self.task.workspace}"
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
        _reject_nul(*arguments)
        task = self.task
        return await task.services.processes.run(
            ["/bin/sh", "-c", script, "sh", *arguments],
            cwd=task.workspace,
            env=env or {},
            stdin=stdin,
            timeout=timeout,
            sandbox=task.sandbox if script is _COMMAND else self._offline_sandbox,
            end_leftovers=end_leftovers,
            watch=(task.run_id, arguments[0]) if script is _COMMAND else None,
        )


def _reject_nul(*arguments: str) -> None:
    if any("\0" in argument for argument in arguments):
        raise Repairable("a path, pattern or command cannot hold a NUL character")


def _output(subject: str, done: Completed) -> bytes:
    # A pipeline has the status of its last part, so an error message with no output is a failure too.
    if done.exit_code or (done.stderr and not done.stdout):
        raise Repairable(f"{subject}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
