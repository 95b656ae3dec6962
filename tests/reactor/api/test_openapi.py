"""The replies of a real daemon match its OpenAPI document."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection

import pytest
from jsonschema import Draft202012Validator

from reactor.operations.base import all_operations
from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, call, each_conversation, say

LOG = [{"kind": "log", "text": "got {{ payload }}"}]
HOOK = {"kind": "webhook"}
YEARLY = "0 0 1 1 *"
ABOVE_ONE = [{"field": "$.n", "op": "gt", "value": 1}]
RULES = [
    {"name": "echo", "source": HOOK, "conditions": ABOVE_ONE, "actions": LOG},
    {"name": "once", "source": HOOK, "guards": {"cooldown": "1h"}, "actions": LOG},
    {"name": "never", "source": HOOK, "guards": {"budget": {"runs_per_day": 0}}, "actions": LOG},
    {"name": "fails", "source": HOOK, "actions": [{"kind": "shell", "run": "exit 3"}]},
    {"name": "risky", "source": HOOK, "risk": "high", "guards": {"overlap": "parallel"}, "actions": LOG},
    {
        "name": "goal",
        "source": HOOK,
        "goal": "Work.",
        "agent": {"sandbox": "off", "approve": ["run_command"]},
    },
    {"name": "edits", "source": HOOK, "goal": "Work.", "workspace": "../project", "review": True},
    {"name": "dsh", "source": HOOK, "actions": [{"kind": "prompt", "text": "Go.", "session": "dsh:1"}]},
    {"name": "yearly", "source": {"kind": "cron", "cron": YEARLY}, "actions": LOG},
    {"name": "down", "source": {"kind": "command", "run": "exit 7", "every": "1h"}, "actions": LOG},
    {"name": "typo", "source": HOOK, "actions": [{"kind": "lgo"}]},
]


def closed(schema):
    """The schema, changed so that an object may have only the keys that it declares."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


class CheckedApi:
    """Calls the daemon, checks each reply against the document, and records which operations answered."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.document = daemon.api("GET", "openapi.json")
        self._components = closed(self.document["components"])
        self.answered = {"owner": {}, "agent": {}}

    def owner(self, method, path, body=None):
        return self.call("owner", method, path, body)

    def agent(self, method, path, body=None):
        return self.call("agent", method, path, body)

    def call(self, role, method, path, body=None, status=200):
        headers = {"Reactor-Session": "chat", "Reactor-Folder": str(self.daemon.work)}
        reply = self.daemon.request(method, f"/api/{path}", body, headers if role == "agent" else {}, role)
        assert reply.status == status, f"{method} {path} as {role}: {reply.body}"
        operation = self._operation(method, f"/api/{path}".partition("?")[0])
        self.check(operation["responses"]["200" if status == 200 else "default"], reply.json)
        if status == 200:
            self.answered[role][operation["operationId"]] = (method, path, body)
        return reply.json

    def check(self, response, value):
        if name := response.get("$ref"):
            response = self._components["responses"][name.rpartition("/")[2]]
        (content,) = response["content"].values()
        validator = Draft202012Validator(closed(content["schema"]) | {"components": self._components})
        assert [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)] == []

    def check_shared(self, name, value):
        self.check({"$ref": f"#/components/responses/{name}"}, value)

    def _operation(self, method, path):
        return next(
            methods[method.lower()]
            for template, methods in self.document["paths"].items()
            if method.lower() in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
        )


@pytest.fixture
def api(daemon):
    (daemon.folder / "project").mkdir()
    script = each_conversation(call("run_command", command="echo done > result.txt"), say("Done."))
    with ScriptedModel(script) as model:
        yield CheckedApi(daemon.start(RULES, env=model.env))


def start_runs(api):
    """Leaves runs that succeeded, failed, were blocked, cancelled or rejected, and some that wait."""
    daemon = api.daemon
    for rule in ("echo", "once", "never"):
        daemon.wait(daemon.fire(rule, {"n": 2}))
    daemon.fire("once")
    daemon.hook("echo", {"n": 0})
    failed = daemon.wait(daemon.fire("fails"))["id"]
    daemon.wait(api.owner("POST", f"runs/{failed}/retry")["id"])
    assert api.owner("POST", "rules/never/retry")["not_retried"]
    assert api.owner("POST", f"runs/{failed}/dismiss")["runs"] == 1
    api.owner("POST", "rules/fails/dismiss")
    api.owner("POST", "dismiss")
    for answer in ("approve", "reject", "cancel"):
        api.owner("POST", f"runs/{daemon.fire('risky')}/{answer}")
    daemon.fire("risky")
    goal = daemon.wait(daemon.fire("goal"), "awaiting-approval")["id"]
    assert api.owner("GET", f"runs/{goal}")["approval"]["calls"]
    api.owner("POST", f"runs/{goal}/approve")
    daemon.wait(goal, "succeeded")
    eventually(lambda: api.owner("GET", "status")["failing_sources"])


def use_changes(api):
    run = api.daemon.wait(api.daemon.fire("edits"), "awaiting-approval")["id"]
    assert api.owner("GET", f"runs/{run}")["approval"]["calls"][0]["change"] == "work"
    api.owner("POST", f"runs/{run}/apply")
    api.daemon.wait(run, "succeeded")
    for action in ("undo", "apply"):
        api.owner("GET", f"runs/{run}/{action}")
        api.owner("POST", f"runs/{run}/{action}")
    api.owner("GET", f"runs/{run}/diff")
    api.owner("GET", f"runs/{run}/files")
    api.owner("GET", f"runs/{run}/transcript")
    api.owner("POST", f"runs/{api.owner('POST', f'runs/{run}/reply', {'text': 'More.'})['id']}/cancel")

    api.agent("POST", "rules", {"name": "own-goal", "source": HOOK, "goal": "Work."})
    own = api.daemon.wait(api.agent("POST", "rules/own-goal/run")["id"], "succeeded")["id"]
    api.agent("GET", f"runs/{own}/diff?stat=true")


def use_what_agents_may(api, role):
    def send(method, path, body=None):
        return api.call(role, method, path, body)

    name = f"of-{role}"
    rule = {"name": name, "source": HOOK, "conditions": ABOVE_ONE, "actions": LOG}
    send("POST", "rules", rule)
    send("PUT", f"rules/{name}", {"changes": {"description": "Changed."}})
    send("POST", f"rules/{name}/pause")
    send("POST", f"rules/{name}/resume")
    api.daemon.wait(send("POST", f"rules/{name}/run", {"payload": {"n": 2}})["id"])
    send("POST", "dry-run", {"name": name, "payload": {"n": 2}})
    draft = json.dumps(rule | {"conditions": []})
    send("POST", "backtest", {"text": draft, "events": [{"payload": {"n": n}} for n in (0, 2)]})
    (api.daemon.work / "state.json").write_text('{"n": 1}')
    send("POST", "probe", {"source": {"kind": "file-watch", "path": str(api.daemon.work / "state.json")}})
    send("GET", "cron/next?cron=0+9+*+*+*")

    send("PUT", f"workflows/{name}", {"actions": LOG})
    task = send("POST", "tasks", {"prompt": "Report.", "cron": YEARLY})["id"]
    send("PUT", f"tasks/{task}", {"kind": "workflow", "workflow": name, "args": {"n": 1}})
    suggestion = {"kind": "reminder", "prompt": "Rest.", "at": "2999-01-01T00:00:00Z", "suggest": True}
    accepted, rejected, _ = (send("POST", "tasks", suggestion)["id"] for _ in range(3))
    send("POST", f"suggestions/{accepted}/accept")
    send("POST", f"suggestions/{rejected}/reject")
    send("POST", "dsh/cron", {"line": "list"})
    api.daemon.fire("dsh")
    (message,) = api.daemon.api("POST", "dsh/letters", {"dsh:1": True})
    send("POST", "dsh/receipts", {"session": "dsh:1", "id": message["id"], "receipt": "arrived"})

    assert send("GET", "tasks") and send("GET", "workflows")
    for each in send("GET", "rules"):
        send("GET", f"rules/{each['name']}")
        if role == "owner" or each["name"] == name:
            send("GET", f"rules/{each['name']}/explain")
    for each in send("GET", "runs"):
        send("GET", f"runs/{each['id']}")
    send("DELETE", f"rules/{task}")
    send("DELETE", f"workflows/{name}")
    send("DELETE", f"rules/{name}")


def use_what_only_the_owner_may(api):
    for name in ("wanted", "unwanted"):
        api.agent(
            "POST",
            "rules",
            {"name": name, "source": HOOK, "actions": [{"kind": "shell", "run": "echo {{ env.KEY }}"}]},
        )
    for path in ("status", "overview", "attention", "activity", "spend", "doctor", "widget", "widget/rules"):
        assert api.owner("GET", path)
    for each in api.owner("GET", "widget/runs"):
        api.owner("GET", f"widget/runs/{each['id']}")
    api.owner("POST", "sign-in-links")

    waiting = {each["name"]: each["fingerprint"] for each in api.owner("GET", "confirmations")}
    assert api.owner("GET", "rules/wanted")["confirmation"]
    api.owner("POST", "rules/wanted/confirm", {"fingerprint": waiting["wanted"]})
    api.owner("POST", "rules/unwanted/refuse")

    draft = json.dumps({"name": "drafted", "source": {"kind": "cron", "cron": YEARLY}, "actions": LOG})
    assert api.owner("POST", "drafts/check", {"text": draft})["schedule"]
    assert api.owner("POST", "drafts/check", {"text": "name: unfinished"})["mistakes"]
    api.owner("POST", "drafts/save", {"text": draft})
    api.owner("POST", "drafts/save", {"text": draft, "replaces": "drafted"})
    for name in ("echo", "once", "goal", "yearly"):
        api.owner("POST", "dry-run", {"name": name})
        api.owner("POST", "backtest", {"name": name})
    api.owner("POST", "backtest", {"text": json.dumps(RULES[0] | {"conditions": []})})


def test_every_operation_answers_as_its_schema_says(api):
    start_runs(api)
    use_changes(api)
    use_what_agents_may(api, "agent")
    use_what_agents_may(api, "owner")
    use_what_only_the_owner_may(api)

    assert api.answered["owner"].keys() == {each.function.__name__ for each in all_operations()}
    # So an operation that is open to agents fails here until it is called as an agent above.
    for name in api.answered["owner"].keys() - api.answered["agent"].keys():
        assert "only the owner" in api.call("agent", *api.answered["owner"][name], status=403)["error"]
    assert api.call("owner", "POST", "rules", RULES[-1], status=400)["mistakes"]


def test_every_operation_has_a_schema_that_names_its_keys(api):
    components = api.document["components"]["schemas"]

    def names_keys(schema):
        if "$ref" in schema:
            return "properties" in components[schema["$ref"].rpartition("/")[2]]
        parts = [schema["items"]] if "items" in schema else schema.get("anyOf", [])
        return bool(parts) and all(map(names_keys, parts))

    for each in all_operations():
        response = api.document["paths"][each.path][each.method.lower()]["responses"]["200"]
        assert names_keys(response["content"]["application/json"]["schema"]), each.path
    for schema in components.values():
        Draft202012Validator.check_schema(schema)


def test_the_check_refuses_a_key_that_is_not_declared(api):
    with pytest.raises(AssertionError, match="'surprise' was unexpected"):
        api.check_shared("Error", {"error": "no", "surprise": 1})


def test_the_replies_to_a_webhook_match_their_schemas(api):
    first, again = (api.daemon.hook("echo", {"n": 2}, {"Idempotency-Key": "one"}) for _ in range(2))
    assert (first.status, again.status) == (202, 200)
    api.check_shared("WebhookAccepted", first.json)
    api.check_shared("WebhookIgnored", again.json)
    api.check_shared("Error", api.daemon.hook("nowhere").json)


def test_the_updates_of_the_event_stream_match_their_schema(api):
    daemon, seen = api.daemon, set()
    with closing(HTTPConnection("127.0.0.1", daemon.port, timeout=40)) as connection:
        connection.request("GET", "/api/events", headers={"Authorization": f"Bearer {daemon.token()}"})
        updates = (json.loads(line[5:]) for line in connection.getresponse() if line.startswith(b"data:"))

        def read_until(*types):
            while not seen.issuperset(types):
                api.check_shared("EventStream", update := next(updates))
                seen.add(update["type"])

        read_until("ready")
        daemon.fire("echo", {"n": 2})
        failing = {"kind": "command", "run": "exit 8", "every": "1h"}
        daemon.api("POST", "rules", {"name": "new", "source": failing, "actions": LOG})
        read_until("run", "rule", "source")
