"""A real ntfy server on loopback. It refuses everyone but one user, except on the topics that are opened."""

import json
import os
import socket
import subprocess
from contextlib import suppress

import httpx

from tests.support.daemon import eventually

TOKEN = "tk_" + "fortests0" * 3 + "ab"
# The user signs in with the token, so any well-formed hash will do.
_PASSWORD_HASH = "$2a$10$" + "a" * 53


class Ntfy:
    """`access` has entries such as `everyone:reactor-answers-*:write-only`."""

    def __init__(self, folder, *access):
        folder.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"http://{address}"
        config = {
            "listen-http": address,
            "auth-file": str(folder / "users.db"),
            "auth-default-access": "deny-all",
            "auth-users": [f"owner:{_PASSWORD_HASH}:user"],
            "auth-tokens": [f"owner:{TOKEN}"],
            "auth-access": ["owner:*:read-write", *access],
            "visitor-request-limit-burst": 100_000,
        }
        (folder / "server.yml").write_text(json.dumps(config))
        self._log = folder / "ntfy.log"
        with self._log.open("ab") as log:
            command = ["ntfy", "serve", "--config", folder / "server.yml"]
            self._process = subprocess.Popen(
                command, env={"PATH": os.environ["PATH"]}, stdout=log, stderr=log
            )
        self._client = httpx.Client(base_url=self.url, trust_env=False)

    def __enter__(self):
        eventually(self._answers, lambda: f"ntfy to start:\n{self._log.read_text()}")
        return self

    def __exit__(self, *_):
        self._client.close()
        self._process.kill()
        self._process.wait()

    def messages(self, topic):
        reply = self._client.get(f"/{topic}/json?poll=1", headers={"authorization": f"Bearer {TOKEN}"})
        return [json.loads(line) for line in reply.raise_for_status().content.splitlines()]

    def message(self, topic, *words):
        """Waits for a message that has all the words in its title or text."""

        def find():
            texts = ((each, f"{each['title']}\n{each['message']}") for each in self.messages(topic))
            return next((each for each, text in texts if all(word in text for word in words)), None)

        return eventually(find, lambda: f"{words} in {self.messages(topic)}")

    def press(self, message, label, **changes):
        """Does what the app does: it makes the button's request, and adds no credential."""
        (action,) = [each | changes for each in message["actions"] if each["label"] == label]
        assert action["action"] == "http"
        self._client.request(action["method"], action["url"], content=action["body"]).raise_for_status()

    def _answers(self):
        assert self._process.poll() is None, self._log.read_text()
        with suppress(httpx.TransportError):
            return self._client.get("/v1/health").is_success
