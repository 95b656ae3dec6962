"""The task that huey's consumer runs. As a script, `huey_tasks.py COUNT BODY [DUE]` hands it work."""

import json
import os
import sys
import time
from datetime import UTC, datetime

from huey import SqliteHuey

huey = SqliteHuey(filename="huey.db", results=False)


@huey.task()  # type: ignore[untyped-decorator]
def note_time(event: object) -> None:
    os.write(1, b"started %f\n" % time.time())


if __name__ == "__main__":
    # Tasks are known by their module's name, which must be the one that the consumer imports.
    from huey_tasks import note_time as task

    count, event = int(sys.argv[1]), json.loads(sys.argv[2])
    due = datetime.fromtimestamp(float(sys.argv[3]), UTC) if sys.argv[3:] else None
    print(time.time())
    for _ in range(count):
        if due:
            task.schedule((event,), eta=due)
        else:
            task(event)
