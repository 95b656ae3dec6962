import re

import pytest

from reactor.operations.dsh import task_arguments
from reactor.rules.task_arguments import add_arguments


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("0 9 * * 1-5 Summarize the status", "Summarize the status"),
        (
            '"0 9 * * 1-5" Don\'t say "all is well"\n  if it isn\'t',
            "Don't say \"all is well\"\n  if it isn't",
        ),
        ("'0 9 * * 1-5' \"All in quotes\"", "All in quotes"),
        ("  “0 9 * * 1-5”   总结项目状态 ", "总结项目状态"),
        ('0 9 * * 1-5 "Quoted" at first', '"Quoted" at first'),
    ],
)
def test_a_prompt_is_kept_as_it_was_typed(line, prompt):
    assert task_arguments(line, add_arguments) == {"cron": "0 9 * * 1-5", "prompt": prompt}


def test_cron_manages_the_tasks_of_its_own_conversation(daemon):
    def cron(line, session="dsh:one"):
        headers = {"Reactor-Session": session, "Reactor-Folder": str(daemon.work)}
        reply = daemon.request("POST", "/api/dsh/cron", {"line": line}, headers, "agent").json
        return reply.get("text") or f"error: {reply['error']}"

    daemon.start()

    added = cron(' add tz=Asia/Shanghai "30 18 * * 5" Prepare the weekly report')
    assert re.fullmatch(r"Added cron-1\. First at \S+T18:30:00\+08:00\.", added.splitlines()[0])
    assert "DSH conversation" in added
    assert "REACTOR_MODEL" not in added
    assert "Added cron-2" in cron("add-at 2099-09-01T09:00:00+08:00 Run the checklist")
    assert cron("pause cron-1") == "Paused cron-1."
    assert "cron-1 · paused · 30 18 * * 5" in cron("list")
    assert cron("resume cron-1") == "Resumed cron-1."
    assert cron("remove cron-2") == "Removed cron-2."
    assert "cron-2" not in cron("")
    assert "no tasks" in cron("list", "dsh:two")
    assert "another session" in cron("remove cron-1", "dsh:two")
    assert cron("add 0 9 * * 1-5").startswith("error: the prompt is missing")
    assert cron("pause").startswith("error: Use one of")
