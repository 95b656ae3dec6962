"""The `reactor run` command."""

from reactor.cli.following import Follow, Wait, report, report_items
from reactor.cli.inputs import read_payload
from reactor.cli.options import AsJson, Payload, RuleName, connect, new_app
from reactor_core.errors import InvalidInput

app = new_app()


@app.command()
def run(
    rule: RuleName,
    payload: Payload = None,
    wait: Wait = False,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Run a rule now. Its conditions are skipped, but its guards still apply."""
    body = None if payload is None else {"payload": read_payload(payload)}
    if body and body["payload"] is None:
        raise InvalidInput(f"{payload} is empty or null; leave out --payload to run with the last event")
    client = connect()
    started = client.call("POST", "rules", rule, "run", body=body)
    show = report_items if "runs" in started else report
    show(client, started, wait=wait, follow=follow, as_json=as_json)
