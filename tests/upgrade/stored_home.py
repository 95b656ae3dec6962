"""How a release's home is kept under `homes/`, and how a copy of it is made and served.

`homes/VERSION` holds `reactor.sql`, a dump of the database; `observed.json`, what the release answered and
sent; and `files`, the daemon's folders without tokens, locks, logs and private copies. It is never edited.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import blake2b, sha256
from pathlib import Path

HOMES = Path(__file__).with_name("homes")
WRITTEN_IN = Path("/tmp/reactor-upgrade")
WRITTEN_AT = datetime(2026, 6, 1, 9, tzinfo=UTC)
CONVERSATION = "dsh:chat"


def start(daemon, model, receiver, after=timedelta()):
    """Starts the daemon with its clock `after` the writing of the home, so that nothing stored grows old."""
    clock = Path(__file__).with_name("shifted_clock.py")
    prefix = [sys.executable, clock, str((WRITTEN_AT + after).timestamp())]
    return daemon.start(env=model.env | {"RECEIVER_URL": receiver.url}, prefix=prefix)


def as_agent(daemon, method, path, body=None):
    """Calls the API as the agent of the session `assistant`, which works in the folder `project`."""
    headers = {"Reactor-Folder": str(daemon.folder / "project"), "Reactor-Session": "assistant"}
    reply = daemon.request(method, f"/api/{path}", body, headers, "agent")
    assert reply.status == 200, reply.body
    return reply.json


def dump(database):
    """The database as SQL, with text that is stored as a blob left readable."""
    with closing(sqlite3.connect(database)) as connection:
        lines = [
            f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version", "journal_mode")
        ]
        lines.append("BEGIN;")
        entries = connection.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL")
        for kind, name, sql in entries.fetchall():
            lines.append(f"{sql};")
            for row in connection.execute(f"SELECT * FROM {name}") if kind == "table" else ():
                lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(_literal, row))});")
    return "\n".join([*lines, "COMMIT;", ""])


def copy(release, folder):
    """Makes in `folder` what the release would have left there, and returns what was observed of it."""
    stored = HOMES / release
    shutil.copytree(stored / "files", folder, dirs_exist_ok=True)
    (folder / "home").chmod(0o700)
    sql = (stored / "reactor.sql").read_text(encoding="utf-8")
    # The folder is stored as text, and inside two digests.
    for form in (str, _watch_digest, _confirmation_digest):
        assert form(WRITTEN_IN) in sql, f"{form.__name__} does not give what release {release} stored"
        sql = sql.replace(form(WRITTEN_IN), form(folder))
    with closing(sqlite3.connect(folder / "home/reactor.db")) as connection:
        connection.executescript(sql)
    observed = (stored / "observed.json").read_text(encoding="utf-8")
    return json.loads(observed.replace(str(WRITTEN_IN), str(folder)))


def _watch_digest(folder):
    """The id under which release 0.1.0 keeps the state of the rule `watched`."""
    identity = f'file-watch{{"path":"../work/watched"}}{folder}/rules\0{folder}/rules'
    return blake2b(identity.encode(), digest_size=8).hexdigest()


def _confirmation_digest(folder):
    """What release 0.1.0 keeps of the owner's confirmation of the rule `confirmed`."""
    action = {"kind": "webhook", "url": "{{ env.RECEIVER_URL }}/confirmed"}
    rule = {"source": {"kind": "webhook"}, "name": "confirmed", "actions": [action]}
    covered = [rule, {}, [f"{folder}/project", f"{folder}/project", "None", "assistant"]]
    return sha256(json.dumps(covered, separators=(",", ":"), ensure_ascii=False).encode()).hexdigest()


def _literal(value):
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if not isinstance(value, bytes):
        return repr(value)
    if value.isascii() and value.decode().isprintable():
        return f"CAST({_literal(value.decode())} AS BLOB)"
    return f"X'{value.hex()}'"
