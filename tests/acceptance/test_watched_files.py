"""What the owner sees when a watched disk or log goes away."""

import json
import subprocess

import pytest

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule

OWN_MOUNTS = ("unshare", "--user", "--map-root-user", "--mount")


def watch_rule(name, path, **keys):
    source = {"kind": "file-watch", "path": f"../work/{path}", **keys}
    return {"name": name, "source": source, "actions": [{"kind": "log", "text": "{{ payload }}"}]}


def test_an_unmounted_disk_is_a_failing_source_and_its_files_are_not_deleted(daemon):
    if subprocess.run(
        ["sh", "-c", f"{' '.join(OWN_MOUNTS)} true"], capture_output=True, check=False
    ).returncode:
        pytest.skip("this system gives no mount namespace")

    def run(command):
        assert daemon.wait(daemon.fire("job", {"command": command}))["status"] == "succeeded"

    def failing():
        return daemon.api("GET", "status")["failing_sources"]

    prepare = (
        'mkdir disk mnt && mount -t tmpfs none disk && echo old >disk/a && mount --bind disk mnt && exec "$@"'
    )
    rules = [
        watch_rule("files", "mnt", changes=["created", "modified", "deleted"]),
        hook_rule("eval {{ payload.command }}"),
    ]
    daemon.start(rules, prefix=(*OWN_MOUNTS, "sh", "-c", prepare, "sh"))
    run("umount mnt")
    assert "mnt is not mounted" in eventually(failing)[0]["error"]
    run("echo new >disk/z && mount --bind disk mnt")
    daemon.wait_runs("files", 1)
    assert ([each["summary"] for each in daemon.runs("files")], failing()) == (["new"], [])


def test_lines_that_were_lost_during_downtime_show_in_the_status(daemon):
    log = daemon.work / "app.log"
    log.write_text("old\n")
    daemon.start([watch_rule("lines", "app.log", tail=True)]).kill()
    log.unlink()
    log.write_text("new\n")
    daemon.start().wait_runs("lines", 1)
    assert "app.log was removed or emptied" in json.dumps(daemon.api("GET", "status"))
