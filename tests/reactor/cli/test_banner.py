import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.daemon import ROOT, eventually

HELLO = (ROOT / "rules-examples/hello.yaml").read_text()


def advice(daemon):
    eventually(lambda: "reactor open" in daemon.log, lambda: daemon.log)
    lines = daemon.log.partition("another terminal:\n")[2].splitlines()
    return [line.strip() for line in lines if line.startswith("  ")]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_banners_commands_work_as_printed_in_a_shell_that_knows_no_home(daemon):
    daemon.write("{name: b, source: {kind: web}, goal: a}", "broken.yaml")
    commands = advice(daemon.start(HELLO))
    assert f"at {daemon.url} with 1 rule" in daemon.log and "broken.yaml:" in daemon.log
    assert not any(daemon.token(kind) in daemon.log for kind in ("owner", "agent", "webhook"))
    env = {name: value for name, value in daemon.env.items() if name != "REACTOR_HOME"}
    script = "\n".join(command for command in commands if not command.endswith(" open"))
    subprocess.run(["sh", "-ec", script], env=env, check=True, capture_output=True)
    assert '{"name":"Ada"}' in daemon.wait_runs("hello", 1)[0]["summary"]


def test_the_banner_suggests_no_hook_but_the_examples(daemon):
    commands = advice(daemon.start(HELLO.replace("name: hello", "name: deploy")))
    assert commands and not any("curl" in command for command in commands)


@pytest.mark.parametrize("under_uv", [False, True])
def test_the_bare_name_is_advised_only_where_another_shell_would_find_it(daemon, tmp_path, under_uv):
    script = tmp_path / "reactor"
    script.write_text(f"#!{sys.executable}\nfrom reactor.cli import main\nmain()\n")
    script.chmod(0o755)
    daemon.env.pop("UV", None)
    env = {"PATH": f"{tmp_path}:{daemon.env['PATH']}", **({"UV": "uv"} if under_uv else {})}
    daemon.start(HELLO, env=env, prefix=["sh", "-c", 'shift 3; exec reactor "$@"', "sh"])
    assert f"{script if under_uv else 'reactor'} list" in advice(daemon)


def test_the_daemon_serves_though_nobody_reads_its_banner(daemon):
    reader, writer = os.pipe()
    os.close(reader)
    daemon.start(HELLO, stdout=writer, cold=True)
    os.close(writer)
    assert daemon.wait(daemon.fire("hello"))["status"] == "succeeded"
    assert daemon.stop() == 0


def test_with_json_the_banner_is_one_line_for_a_program(daemon):
    daemon.start(HELLO, prefix=["sh", "-c", 'exec "$@" --json', "sh"], stdout=subprocess.PIPE)
    with daemon.process.stdout as output:
        assert json.loads(output.readline()) == {"url": daemon.url, "rules": 1, "mistakes": []}
