from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, say


def goal(name, **keys):
    return {"name": name, "source": {"kind": "webhook"}, "goal": "Work.", **keys}


def test_only_an_agent_that_can_start_is_preloaded_and_its_model_hears_nothing(daemon):
    idle = [
        goal("disabled", enabled=False, agent={"backend": "acp", "command": ["sh"]}),
        goal("not-installed", agent={"backend": "acp", "command": ["no-such-agent"], "sandbox": "off"}),
    ]
    with ScriptedModel() as model:
        model.script = [say("Done.")]
        daemon.start(idle, env=model.env | {"REACTOR_LOG_LEVEL": "debug"})

        daemon.write([goal("first"), goal("second")], "more.yaml")
        eventually(lambda: daemon.logged("agent.preloaded"))
        assert daemon.wait(daemon.fire("second"))["summary"] == "Done."

    assert [line["backend"] for line in daemon.logged("agent.preloaded")] == ["builtin"]
    assert len(model.requests) == 1
