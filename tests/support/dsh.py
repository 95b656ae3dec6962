"""The real DSH runtime, set up so that it talks to a scripted model on loopback and to nothing else."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.model import call

KEY = "sk-the-real-deepseek-key"
DSH = str(Path(sys.executable).with_name("dsh"))

needs_dsh = pytest.mark.programs("dsh")
needs_acp = pytest.mark.skipif(find_spec("acp") is None, reason="needs the extra acp")


def dsh_variables(model, dsh_home):
    """For the daemon's environment, or for a DSH that a test starts by hand with `PRIVATE_ARGUMENTS`."""
    return {
        "DEEPSEEK_API_KEY": KEY,
        "DEEPSEEK_BASE_URL": model.origin,
        "DSH_HOME": str(dsh_home),
        "DSH_TELEMETRY_DISABLED": "1",
    }


def acp_command(folder):
    """`dsh --profile acp`, without its 15 seconds of retries and without the tools that reach the web."""
    patch = folder / "tests.patch.yml"
    changes = [
        {"id": "llm-deepseek", "config": {"retryPolicy": {"mode": "normal", "maxRetries": 0}}},
        {"id": "tool-web", "disabled": True},
    ]
    patch.write_text(json.dumps(changes))
    return [DSH, "--profile", "acp", "--patch", str(patch)]


def shared_cache(tmp_path_factory):
    """`agent` keys with which DSH unpacks its libraries once for all tests, and not into each new HOME."""
    cache = tmp_path_factory.getbasetemp() / "dsh-cache"
    cache.mkdir(exist_ok=True)
    return {"env": {"PKG_NATIVE_CACHE_PATH": str(cache)}, "write": [str(cache)]}


def bash(command, **more):
    return call("bash", description="Run a command", command=command, **more)
