import json

import pytest

from executor.agents.builtin import ollama
from executor.agents.endpoint import find_endpoint
from executor.agents.options import AgentOptions, ModelDefaults
from tests.support.ollama import WEIGHTS, ollama_server

CUT = "truncating input prompt"


def pull_request_event():
    """As large as GitHub's, and of the same shape: a few telling fields among many links."""
    links = {
        f"link{number}_url": f"https://api.example.com/repos/acme/widget/{number}" for number in range(80)
    }
    repository = {"full_name": "acme/widget", **links}
    sides = {
        side: {"ref": side, "repo": repository, "user": {"login": "ada"} | links} for side in ("head", "base")
    }
    request = {"title": "Mend the parser", "body": "It dropped the last line.", **sides}
    return {"action": "opened", "number": 2, "pull_request": request, "repository": repository}


@pytest.mark.programs("ollama")
async def test_real_ollama_never_loses_the_goal_in_its_default_context(bench, tmp_path):
    if not (WEIGHTS / "model.safetensors").exists():
        pytest.skip("needs the small model, which .ci/run downloads")
    with ollama_server(tmp_path / "ollama") as (url, log):
        bench.set_env(OLLAMA_BASE_URL=url)
        bench.use_defaults("ollama:tiny")
        event = pull_request_event()
        assert len(json.dumps(event)) > 25_000
        outcome = await bench.run_goal(payload=event, goal="Say what this pull request changes.")
        assert outcome.ending == "succeeded", outcome.message
        assert CUT not in log.read_text()
        ((usage,), (reserved,)) = bench.host.usages, bench.host.reservations
        assert 500 < usage.input < min(4096, reserved.input)

        endpoint = find_endpoint(AgentOptions(), ModelDefaults("ollama:tiny"), bench.services)
        assert await ollama.context_length(bench.services.http, endpoint) == 4096
        assert not await ollama.sees_images(bench.services.http, endpoint)

        # Behind a plain address, Ollama is known only by its replies.
        bench.use_defaults("narrow", url)
        outcome = await bench.run_goal(goal=" ".join(f"Check item {number}." for number in range(200)))
        assert CUT in log.read_text()
        assert (outcome.ending, outcome.failure) == ("failed", "repairable")
        assert "1,024 tokens" in outcome.message
        assert "OLLAMA_CONTEXT_LENGTH" in outcome.message

        bench.use_defaults("ollama:absent")
        assert "check the model's name" in (await bench.run_goal()).message
