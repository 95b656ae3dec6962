"""A real Temporal server on loopback, and workers as processes."""

import base64
import json
import socket
import subprocess
import zlib
from contextlib import ExitStack
from pathlib import Path

from tests.support.daemon import Daemon, eventually


def _free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class TemporalServer:
    """It keeps its address and its data when it is killed and started again."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.port,) = _free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self.env = {"REACTOR_TEMPORAL": self.address}
        self.process = None

    def start(self):
        command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        command += ["--port", str(self.port), "--db-filename", str(self.folder / "temporal.db")]
        with (self.folder / "temporal.log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL)
        eventually(self._answers, "Temporal to start")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def cli(self, *arguments, check=True):
        command = ["temporal", *arguments, "--address", self.address, "--output", "json"]
        return subprocess.run(command, capture_output=True, text=True, check=check, timeout=60)

    def workflows(self):
        return [each["execution"]["workflowId"] for each in json.loads(self.cli("workflow", "list").stdout)]

    def history(self, workflow):
        """All of it as text, with the payloads unpacked."""

        def unpacked(fields):
            if "metadata" in fields and "data" in fields:
                data = base64.b64decode(fields["data"])
                binary = base64.b64decode(fields["metadata"]["encoding"]) == b"binary/plain"
                return (zlib.decompress(data) if binary else data).decode()
            return fields

        shown = self.cli("workflow", "show", "--workflow-id", workflow).stdout
        return json.dumps(json.loads(shown, object_hook=unpacked))

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "temporal.log").read_text()
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)):
                return False
        return not self.cli(
            "operator", "namespace", "describe", "--namespace", "default", check=False
        ).returncode


class WorkerProcess(Daemon):
    """`reactor worker`, with a home of its own."""

    def start(self, *options, env=None):
        self.env.update(env or {})
        self._launch("worker", *options)
        return self

    def ready(self):
        eventually(lambda: self.logged("worker.ready"), lambda: f"the worker to start:\n{self.log}")
        return self
