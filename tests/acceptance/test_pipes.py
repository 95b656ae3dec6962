"""No pipe can block the daemon."""

import os

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule


def test_output_that_nobody_reads_is_dropped_and_counted(daemon):
    unread, output = os.pipe()
    rule = hook_rule(text="{{ payload.n * 4000 }}")
    daemon.start({**rule, "actions": rule["actions"] * 20}, stdout=output, stderr=output, cold=True)

    def dropped():
        for _ in range(10):
            daemon.fire("job", {"n": "x"})
        return b"the log has lost " in daemon.request("GET", "/api/status").body

    eventually(dropped)
    assert daemon.stop() == 0
    os.close(unread)
    os.close(output)


def test_a_pipe_in_place_of_a_file_is_named_and_blocks_nothing(daemon):
    daemon.start(hook_rule(text="{{ env.GREETING }}"))
    os.mkfifo(daemon.home / ".env")
    run = daemon.wait(daemon.fire("job"))
    assert ".env: it is a pipe" in run["message"]
    (daemon.home / ".env").unlink()

    os.mkfifo(pipe := daemon.work / "pipe.yaml")
    refused = daemon.cli("check", pipe)
    assert "a pipe that nothing writes to" in refused.stdout + refused.stderr
    assert (
        "(1 rule)"
        in daemon.cli("check", "/dev/stdin", input=(daemon.rules / "rules.yaml").read_text()).stdout
    )
