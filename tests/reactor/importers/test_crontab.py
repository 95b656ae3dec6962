import os
import subprocess

import pytest

from reactor.importers import import_crontab
from reactor_core.templates import render_command, render_text
from tests.support.rule_text import load, names, problems


def rules(text, **options):
    imported = import_crontab(text, **options)
    loaded = load(imported.yaml_text)
    assert (problems(loaded), names(loaded)) == ([], imported.rules)
    return [entry.rule for entry in loaded.rules]


def output(crontab):
    [rule] = rules(crontab)
    [action] = rule.actions
    argv, values = render_command(action.model_dump()["run"], {})
    env = {"PATH": os.defpath, **values, **{name: render_text(text, {}) for name, text in action.env.items()}}
    return subprocess.run(argv, env=env, input="the event", capture_output=True, text=True, check=True).stdout


def test_a_job_keeps_the_ways_of_cron():
    [rule] = rules("# m h dom mon dow command\n# Nightly backup\n30\t2  * * mon-fri /opt/backup.sh --full\n")
    assert (rule.name, rule.description, rule.workspace.path) == ("backup", "Nightly backup", "~")
    assert (rule.source.cron, rule.source.catch_up) == ("30 2 * * mon-fri", "none")
    assert (rule.retries, rule.guards.overlap) == (0, "parallel")
    assert rule.actions[0].timeout > 365 * 86400


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat", ""),
        ("echo a # a comment", "a\n"),
        (r"echo 100\%", "100%\n"),
        (r"printf '\%s\n' a", "a\n"),
        (r"cat%Dear $USER,%%it's 5\% `off`%INPUT", "Dear $USER,\n\nit's 5% `off`\nINPUT\n"),
        ("cat%one%", "one\n"),
        ("echo '{{.Names}}' \"{{ payload }}\"", "{{.Names}} {{ payload }}\n"),
        ("cat%{{ 7*7 }}", "{{ 7*7 }}\n"),
        (r"echo '{\% endraw \%} {{ 7*7 }} {# a #}'", "{% endraw %} {{ 7*7 }} {# a #}\n"),
        ("a=four; echo ${#a}", "4\n"),
    ],
)
def test_a_command_prints_what_it_would_under_cron(command, expected):
    assert output(f"* * * * * {command}") == expected


def test_variables_reach_the_command_unexpanded():
    crontab = 'A = $HOME/{{ x }}\nB=\' padded \'\nC=1.10\nD=""\n@daily echo "$A|$B|$C|${D-unset}"'
    assert output(crontab) == "$HOME/{{ x }}| padded |1.10|\n"


def test_the_shell_variable_chooses_the_shell():
    assert output("SHELL=/bin/bash\n@daily echo {a,b}") == "a b\n"


def test_a_setting_holds_only_for_the_jobs_below_it():
    above, below = rules("@hourly a\nCRON_TZ=Asia/Shanghai\nHOME=/srv\n@weekly b")
    assert (above.source.timezone, above.workspace.path) == (None, "~")
    assert (str(below.source.timezone), below.workspace.path) == ("Asia/Shanghai", "/srv")


def test_rules_are_named_after_the_program_that_does_the_work():
    commands = [
        "test -d a || { cd /srv && python3 sync.py; }",
        "A=1 nice -n 5 ./Sync",
        "flock -n /tmp/x.lock 备份",
        "sync-2",
        "/",
    ]
    crontab = "\n".join(f"@daily {command}" for command in commands)
    assert [rule.name for rule in rules(crontab)] == ["sync", "sync-2", "备份", "sync-2-2", "rule"]


def test_the_jobs_of_other_users_arrive_disabled():
    crontab = "17 * * * * root run-parts /etc/cron.hourly\n@daily ada tidy"
    assert [(rule.name, rule.enabled) for rule in rules(crontab, user="ada")] == [
        ("run-parts", False),
        ("tidy", True),
    ]
    assert import_crontab(crontab, user="ada").left_out[0].startswith("run-parts: ran as root")
    assert [rule.name for rule in rules("@daily ada tidy", system=True)] == ["tidy"]


def test_a_first_word_that_can_only_be_a_program_needs_no_flag():
    commands = [
        "uninstalled --all",
        "uninstalled >log",
        "sh /srv/job",
        "cd /srv && make",
        "7z a b",
        "monit -t",
    ]
    assert import_crontab("\n".join(f"@daily {command}" for command in commands)).left_out == []
    assert [rule.name for rule in rules("@daily deploy /srv/site", system=False)] == ["deploy"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("@reboot start", "no source fires at boot"),
        ("61 * * * * a", "source.cron"),
        ("0~30 * * * * a", "source.cron"),
        ("*/5 * * * * deploy /usr/bin/true", '"deploy" may be a user or a program'),
        ("@daily app_1 cd /srv && make", "--system"),
        ("0 */5 * * * * a", "more than five time fields"),
        ("0 0 12 * * ? a", "more than five time fields"),
        ("0 0 9 * * MON-FRI a", "more than five time fields"),
        ("0 9 1 1 * 2030 a", "more than five time fields"),
        ("0 9 * * a", "five time fields"),
        ("what\x1b is\u2028this", "five time fields"),
    ],
)
def test_a_line_that_cannot_be_carried_over_is_named(line, reason):
    crontab = f"@daily good\n{line}"
    [sentence] = import_crontab(crontab).left_out
    assert sentence.startswith("line 2 (") and reason in sentence
    assert [rule.name for rule in rules(crontab)] == ["good"]


def test_dropped_settings_and_a_likely_slip_are_named():
    mail, delay, percent = import_crontab("MAILTO=ops\nRANDOM_DELAY=5\n@daily a\n@daily date +%F").left_out
    assert mail.startswith("a, date: output is kept in the trace, not mailed")
    assert delay.startswith("a, date: RANDOM_DELAY")
    assert percent.startswith('date: cron ends a command at "%"')


def test_a_crontab_saved_on_windows_gives_the_same_rules():
    crontab = "A=1\n# Tidy\n@daily tidy\n"
    assert import_crontab(crontab.replace("\n", "\r\n").encode("utf-8-sig")) == import_crontab(crontab)
