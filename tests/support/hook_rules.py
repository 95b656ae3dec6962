"""Small rules for tests of the real daemon."""

WAIT_FOR_GO = "while [ ! -e go ]; do sleep 0.02; done"
"""A command that keeps its run going until the test creates the file `go`."""
IS_DOWN = [{"field": "$.up", "op": "eq", "value": False}]


def hook_rule(run=None, name="job", *, text="{{ payload.n }}", **keys):
    """A webhook rule in the daemon's `work` folder. It runs the command, or else logs the text."""
    action = {"kind": "shell", "run": run} if run else {"kind": "log", "text": text}
    return {"name": name, "source": {"kind": "webhook"}, "workspace": "../work", "actions": [action], **keys}
