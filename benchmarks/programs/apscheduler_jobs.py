"""Usage: apscheduler_jobs.py COUNT DUE. Keeps that many cron jobs in SQLite, all due in one second."""

import os
import sys
import time
from datetime import UTC, datetime

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import create_engine, event


def note_time() -> None:
    os.write(1, b"started %f\n" % time.time())


def main(count: int, due: datetime) -> None:
    engine = create_engine("sqlite:///jobs.db")
    tuning = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
    event.listen(engine, "connect", lambda connection, _: connection.executescript(tuning))
    scheduler = BackgroundScheduler(
        jobstores={"default": SQLAlchemyJobStore(engine=engine)},
        job_defaults={"misfire_grace_time": None},  # As it ships, it drops jobs that are a second late.
        timezone=UTC,
    )
    for _ in range(count):
        scheduler.add_job(note_time, "cron", hour=due.hour, minute=due.minute, second=due.second)
    scheduler.start()
    print("ready", flush=True)
    time.sleep(600)


if __name__ == "__main__":
    main(int(sys.argv[1]), datetime.fromtimestamp(float(sys.argv[2]), UTC))
