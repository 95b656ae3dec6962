"""A rule that is renamed and edited in one step counts as another rule, and its owner can take that back."""

import json

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule

CHANGED = [{"field": "$.n", "op": "changed"}]


def test_a_rule_that_was_renamed_and_edited_at_once_gets_all_it_had_with_its_old_name(daemon):
    def rule(name, text, **keys):
        return hook_rule(name=name, text=text, conditions=CHANGED, **keys)

    def serve(name, text, **keys):
        # In one step, since a daemon that has just started may read the file while it is empty.
        daemon.write([written := rule(name, text, **keys)], "../saved.yaml")
        (daemon.folder / "saved.yaml").replace(daemon.rules / "rules.yaml")
        eventually(lambda: daemon.request("GET", f"/api/rules/{name}").json.get("definition") == written)

    def status():
        return json.dumps(daemon.api("GET", "status"))

    daemon.start(rule("old", "before", guards={"debounce": "1h"}))
    daemon.hook("old", {"n": 0})
    waiting = daemon.fire("old", {"n": 1})
    daemon.api("POST", "rules/old/pause")

    serve("new", "after")
    eventually(lambda: r"The new rule \"new\" has other work" in status())
    daemon.kill()
    daemon.start()

    serve("old", "after")
    assert "no longer in the served files" not in status()
    serve("new", "after")
    assert daemon.api("GET", "rules/new")["state"] == "paused"
    daemon.api("POST", "rules/new/resume")
    ended = daemon.wait(waiting, "succeeded")
    assert (ended["rule"], ended["summary"]) == ("new", "after")
    assert daemon.hook("new", {"n": 2}).json["runs"], "it is compared with the old baseline"
