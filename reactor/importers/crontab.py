"""Turns a crontab into rules that behave as cron does."""

import os
import pwd
import re
import shutil
from functools import partial
from pathlib import PurePosixPath

from reactor.importers.builder import ImportResult, RuleFileBuilder, escape_template, without_empty
from reactor_core.parsing.documents import decode

_HEADING = """\
Imported from a crontab. Remove these jobs from cron before you serve this file, or they run twice.
As under cron, a job has no input, time-out or retry, may overlap itself, and skips missed times."""
_NO_TIMEOUT = "3650d"
_VARIABLE = re.compile(r"""(["']?)([A-Za-z_]\w*)\1\s*=\s*(.*)""")
# A leading dash tells cronie not to log the job.
_JOB = re.compile(r"-?(@\w+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_USER_AND_COMMAND = re.compile(r"([a-z_][a-z0-9_.-]*)(?::[\w-]+)?\s+(\S.*)")
_SYSTEM_USERS = frozenset({"root", "nobody", "daemon", "www-data"})
_DAY = "(?:sun|mon|tue|wed|thu|fri|sat)"
_TIME_FIELD = re.compile(rf"(?:[\d*?][\d*?/,#LW-]*|(?i:{_DAY}(?:[,-]{_DAY})*)(?:#\d|L)?)\s")
_SHELL_WORDS = re.compile(r"cd|source|export|exec|eval|set|umask|ulimit|command|time|if|for|while|until|case")
_OPTIONS = re.compile(r"(?:-[nqs]+\s+)+")
_NOT_A_DESCRIPTION = re.compile(r"[-*|.=#\s]*$|m\s+h\s+dom|min(ute)?\s+hour|[-*|.\s]{6}", re.IGNORECASE)
_CRON_VARIABLES = frozenset(
    {"SHELL", "CRON_TZ", "MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING", "RANDOM_DELAY"}
)
_NOT_THE_JOB = re.compile(
    r"[-\d{(\[].*|env|exec|nice|ionice|nohup|sudo|time|timeout|chronic|flock|.*\.lock"
    r"|(ba|z)?sh|python[\d.]*|php[\d.]*|perl|ruby|node"
)
_PREPARATION = re.compile(r"[{(\s]*(cd|test|\[|sleep|source|\.|export|command -v)\s")


def import_crontab(text: str | bytes, *, system: bool | None = None, user: str | None = None) -> ImportResult:
    """`system` says whether a user's name precedes each command, as in /etc/crontab.

    Left at None, that is assumed if a job runs as root, nobody, daemon or www-data.
    Otherwise a job whose first word may be a user's name is left out, with the reason.
    The jobs of anyone but `user`, as whom Reactor runs, arrive disabled.
    """
    lines = [line.strip() for line in re.split(r"\r\n|[\r\n]", decode(text, len(text)))]
    first_words = {job[2].split()[0] for line in lines if (job := _JOB.fullmatch(line))}
    if system is None and first_words & _SYSTEM_USERS:
        system = True
    builder = RuleFileBuilder(_HEADING)
    variables: dict[str, str] = {}
    comments: list[str] = []
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            comments.append(line.lstrip("#").strip())
            continue
        origin = f"line {number} ({line[:80]})"
        add_job = partial(
            _add_job, builder, origin=origin, variables=variables, description=_description(comments)
        )
        if variable := _VARIABLE.fullmatch(line):
            variables[variable[2]] = re.sub(r"""^(["'])(.*)\1$""", r"\2", variable[3])
        elif not (job := _JOB.fullmatch(line)):
            if line:
                builder.refuse(origin, "a job is five time fields, or a macro such as @daily, then a command")
        elif job[1].lower() == "@reboot":
            builder.refuse(origin, "no source fires at boot; keep this job in cron, or make it a service")
        elif _TIME_FIELD.match(job[2]):
            builder.refuse(origin, "it has more than five time fields; remove the seconds or the year")
        elif system is None and (name := _possible_user(job[2], variables)):
            builder.refuse(
                origin,
                f'"{name}" may be a user or a program; import again with --system if it is a user, '
                "or with --personal if it is a program",
            )
        elif not system:
            add_job(schedule=job[1], entry=job[2], other_user=None)
        elif owned := _USER_AND_COMMAND.fullmatch(job[2]):
            other_user = None if owned[1] == user else owned[1]
            add_job(schedule=job[1], entry=owned[2], other_user=other_user)
        else:
            builder.refuse(origin, "in a system crontab a user's name comes before the command")
        comments = []
    return builder.finish()


def _possible_user(entry: str, variables: dict[str, str]) -> str | None:
    """The first word, unless this machine shows that it begins a command."""
    if not (owned := _USER_AND_COMMAND.fullmatch(entry)) or owned[2][0] in "-+<>|&;#%":
        return None
    path = os.pathsep.join([variables.get("PATH", ""), *os.get_exec_path(), os.defpath])

    def is_command(word: str) -> bool:
        return bool(_SHELL_WORDS.fullmatch(word) or shutil.which(word, path=path))

    name, following = owned[1], owned[2].split()[0]
    if not is_command(name):
        return name
    # Some accounts have the name of a program, such as git or postgres.
    return name if _is_account(name) and (following.startswith("/") or is_command(following)) else None


def _is_account(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True


def _add_job(
    builder: RuleFileBuilder,
    *,
    origin: str,
    schedule: str,
    entry: str,
    variables: dict[str, str],
    description: str,
    other_user: str | None,
) -> None:
    notes = []
    options = found[0] if (found := _OPTIONS.match(entry)) else ""
    command, *input_lines = _split_at_percents(entry.removeprefix(options))
    if other_user:
        notes.append(
            f"ran as {other_user}, and Reactor runs all as its own user; imported with enabled: false"
        )
    if variables.get("MAILTO") or "n" in options:
        notes.append("output is kept in the trace, not mailed; add a notify action under on_failure")
    if "RANDOM_DELAY" in variables:
        notes.append("RANDOM_DELAY is dropped; the job starts on time")
    if input_lines and command.endswith(("+", '+"', "+'")):
        notes.append('cron ends a command at "%" and feeds it the rest, as the rule does; was "\\%" meant?')
    script = escape_template(_with_input(command, input_lines))
    shell = variables.get("SHELL", "/bin/sh")
    action = without_empty(
        kind="shell",
        run=script if shell in ("/bin/sh", "/usr/bin/sh") else [escape_template(shell), "-c", script],
        timeout=_NO_TIMEOUT,
        env={
            name: escape_template(value) for name, value in variables.items() if name not in _CRON_VARIABLES
        },
    )
    cron = " ".join(schedule.split())
    keys = without_empty(
        description=description,
        enabled=False if other_user else None,
        source=without_empty(kind="cron", cron=cron, timezone=variables.get("CRON_TZ"), catch_up="none"),
        workspace=variables.get("HOME") or "~",
        actions=[action],
        retries=0,
        guards={"overlap": "skip" if "s" in options else "parallel"},
    )
    builder.add(origin, _title(command), keys, notes)


def _split_at_percents(entry: str) -> list[str]:
    """The command, then the lines of its input."""
    parts = [""]
    for piece in re.findall(r"\\.?|%|[^\\%]+", entry):
        if piece == "%":
            parts.append("")
        else:
            parts[-1] += "%" if piece == "\\%" else piece
    return parts


def _with_input(command: str, lines: list[str]) -> str:
    """Reactor would offer the event on standard input."""
    if lines and not lines[-1]:
        lines = lines[:-1]
    if not lines:
        return f"exec </dev/null; {command}"
    end = "INPUT"
    while end in lines:
        end += "_"
    return "\n".join([f"exec <<'{end}'", *lines, end, command])


def _title(command: str) -> str:
    """The name of the program or script that does the work."""
    for step in re.split(r"&&|\|\||;", command):
        if not _PREPARATION.match(step):
            for word in step.split():
                program = PurePosixPath(word.strip("\"'"))
                if not _NOT_THE_JOB.fullmatch(program.name) and "=" not in word:
                    return program.stem
    return "job"


def _description(comments: list[str]) -> str:
    """A short comment right above the job. A long one is the file's preamble."""
    words = [line for line in comments if not (_NOT_A_DESCRIPTION.match(line) or _JOB.fullmatch(line))]
    return " ".join(words) if len(comments) <= 3 else ""
