"""A real Ollama server with its default context, and a model of 135M weights that .ci/run downloads."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.daemon import eventually

WEIGHTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reactor-ci" / "smollm"
# The model is too small to call tools or to end a reply, so the template begins a sentence that soon ends.
_SETTINGS = '''
TEMPLATE """<|im_start|>system
{{ .System }}{{ range .Tools }}
{{ . }}{{ end }}<|im_end|>
{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
Thank you very"""
PARAMETER top_k 1
PARAMETER stop "."
PARAMETER stop ","
PARAMETER stop " for"
PARAMETER num_thread 1
'''


@contextmanager
def ollama_server(folder):
    """Yields its OpenAI address and its log. It serves `tiny`, and `narrow` with a context of 1,024."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    folder.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            ["ollama", "serve"], env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        eventually(lambda: "Listening on" in log.read_text(), log.read_text)
        for arguments, text in (
            (["tiny", "--quantize", "q8_0"], f"FROM {WEIGHTS}{_SETTINGS}"),
            (["narrow"], "FROM tiny\nPARAMETER num_ctx 1024"),
        ):
            (folder / "Modelfile").write_text(text)
            subprocess.run(
                ["ollama", "create", *arguments], cwd=folder, env=env, check=True, capture_output=True
            )
        yield f"http://{host}/v1", log
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
