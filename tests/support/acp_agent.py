"""An ACP agent that plays a script, for the parts of the protocol that DSH does not use.

Its argument is JSON: for each method, what to do on it. An item is an `update` to send, a request to
`ask`, the `result` or `error` to answer with, a line to `print`, a `shell` command, or a code to `exit`
with. It appends every message that it gets to heard.jsonl.
"""

import json
import subprocess
import sys
from pathlib import Path

DEFAULT_SCRIPT = {
    "initialize": [{"result": {"protocolVersion": 1}}],
    "session/new": [{"result": {"sessionId": "one"}}],
}
END = {"result": {"stopReason": "end_turn"}}


def playing(*turn, **methods):
    """The `agent` keys that start this program with a script."""
    script = {"session/prompt": turn} | {name.replace("_", "/"): items for name, items in methods.items()}
    return {"command": [sys.executable, "-I", __file__, json.dumps(script)]}


def says(text):
    return {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with Path("heard.jsonl").open("a") as file:
        file.write(line)
    return json.loads(line)


def play(item, request):
    match item:
        case {"update": update}:
            send(method="session/update", params={"sessionId": "one", "update": update})
        case {"ask": method, "params": params}:
            send(id="question", method=method, params={"sessionId": "one", **params})
            receive()
        case {"print": text}:
            print(text * item.get("times", 1), flush=True)
        case {"shell": command}:
            subprocess.run(command, shell=True, stdout=sys.stderr)
        case {"exit": code}:
            print("out of cheese", file=sys.stderr)
            sys.exit(code)
        case _:
            send(id=request["id"], **item)


if __name__ == "__main__":
    script = DEFAULT_SCRIPT | json.loads(sys.argv[1])
    while request := receive():
        for item in script.get(request.get("method"), ()):
            play(item, request)
