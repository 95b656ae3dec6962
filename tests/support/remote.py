"""Rules and probes for runs on workers."""

import os

import psutil

from tests.support.daemon import eventually


def rule(queue, name="job", **keys):
    return {"name": name, "source": {"kind": "webhook"}, "worker": queue, "retry_delay": 0, **keys}


def shell(command, **keys):
    return {"kind": "shell", "run": command, **keys}


def gated(label):
    """Notes its start and its process, and goes on once the file `go` exists."""
    return shell(f"echo {label} >> done; echo $$ > pid; until [ -e go ]; do sleep 0.05; done")


def lines(file):
    return file.read_text().split() if file.exists() else []


def process_in(folder):
    """The process of the `held` action, once there is one."""
    (pid,) = eventually(lambda: lines(folder / "pid"), "the action to start")
    (folder / "pid").unlink()
    return psutil.Process(int(pid))


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def steps(run, kind):
    return [step["text"] for step in run["trace"] if step["kind"] == kind]


def with_pickup_timeout(daemon, seconds):
    """The variables for a daemon whose jobs come back this soon when no worker takes them."""
    (folder := daemon.folder / "site").mkdir()
    (folder / "sitecustomize.py").write_text(
        "from datetime import timedelta\n"
        "from reactor.remote import temporal\n"
        f"temporal.PICKUP_TIMEOUT = timedelta(seconds={seconds})\n"
    )
    return {"PYTHONPATH": f"{folder}{os.pathsep}{daemon.env['PYTHONPATH']}"}


def wait_for_message(daemon, run, words):
    eventually(lambda: words in daemon.run(run)["message"], lambda: f"{words}: {daemon.run(run)}")
