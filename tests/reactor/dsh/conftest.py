import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from executor.agents.dsh.launch import PRIVATE_ARGUMENTS
from reactor.home import Home
from tests.support.daemon import eventually
from tests.support.dsh import DSH, dsh_variables
from tests.support.isolation import NODE_MODULES
from tests.support.model import ScriptedModel, say

_QUIET = [{"id": name, "disabled": True} for name in ("tool-web", "session-title-llm")]
_TYPIST = {"insert": [{"id": "typist", "name": str(Path(__file__).with_name("typist.mjs"))}]}


class DshHarness:
    """The real DSH with the plugin. `replies` maps words of a prompt to the model's reply."""

    def __init__(self, daemon, model, cache):
        self.model, self.replies = model, {}
        model.script = self._reply
        self._daemon, self._client = daemon, None
        self._web = None
        self._patch = daemon.folder / "quiet.patch.yml"
        self._patch.write_text(json.dumps([*_QUIET, _TYPIST]))
        (user := daemon.folder / "user").mkdir()
        daemon.env |= dsh_variables(model, daemon.folder / "dsh") | {"REACTOR_PORT": "0"}
        self._env = daemon.env | {"HOME": str(user), "PKG_NATIVE_CACHE_PATH": str(cache)}

    def connect(self, *options):
        done = self._daemon.cli("connect", "dsh", *options)
        assert done.returncode == 0, done.stderr

    def start(self, resume=None):
        from deepseek_harness.client import HarnessClient, HarnessConfig

        work, patches = str(self._daemon.work), (PRIVATE_ARGUMENTS[1], str(self._patch))
        self._client = HarnessClient(
            HarnessConfig(patches=patches, cwd=work, env=self._env, initialize_timeout_seconds=90)
        )
        self._client.start()
        self._client.initialize(cwd=work, provider="deepseek-official", model="deepseek-chat")
        if resume:
            self._client.resume_session(resume)

    def start_web(self, port):
        """The address with which a browser signs in."""
        log = self._daemon.folder / "web.log"
        command = [DSH, "web", *PRIVATE_ARGUMENTS, "--patch", self._patch, "--no-open", "--port", str(port)]
        picker = Path(__file__).with_name("directory_picker.cjs")
        env = self._env | {"NODE_OPTIONS": f'--require "{picker}"', "TEST_NODE_MODULES": str(NODE_MODULES)}
        with log.open("w") as output:
            self._web = subprocess.Popen(
                command, env=env, cwd=self._daemon.work, stdout=output, stderr=output
            )
        return eventually(lambda: log.read_text().partition("dsh web: ")[2].split(), log.read_text)[0]

    def tell(self, session, text, reply=None):
        """The last tool result of the turn, once that has ended."""
        self.replies[text] = reply or say("Noted.")
        self._client.session_prompt(session, [{"type": "text", "text": text}])
        self.wait_until_idle(session)
        return "".join(self.model.requests[-1].tool_results[-1:])

    def wait_until_idle(self, session):
        from pydantic import create_model

        self._client.request("session/wait", {"sessionId": session}, response_model=create_model("Empty"))

    def times_seen(self, words):
        """How often the words stand in the conversation, as the model last saw it."""
        return sum(prompt.count(words) for prompt in self.model.requests[-1].prompts)

    def kill(self):
        self._client._proc.kill()
        self.stop()

    def stop(self):
        if self._client:
            self._client.close()
        if self._web:
            self._web.terminate()
            self._web.wait(40)

    def _reply(self, request):
        last = request.messages[-1]["content"]
        if isinstance(last, list) and any(block["type"] == "tool_result" for block in last):
            return say("Done.")
        return next(
            (reply for words, reply in self.replies.items() if words in request.prompts[-1]), say("Noted.")
        )


@pytest.fixture
def dsh(daemon, tmp_path_factory):
    with ScriptedModel() as model:
        dsh = DshHarness(daemon, model, tmp_path_factory.getbasetemp() / "dsh-cache")
        yield dsh
        dsh.stop()
    home = Home(daemon.home)
    if daemon.process is None and home.daemon_url():  # The plugin started it.
        os.kill(json.loads((daemon.home / "daemon.json").read_text())["pid"], signal.SIGTERM)
        eventually(lambda: not home.daemon_url())
