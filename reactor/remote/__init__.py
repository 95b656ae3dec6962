"""Runs on other machines, through Temporal. Nothing in here is imported without the `temporal` setting.

The daemon starts one workflow for each attempt, and a worker executes its one activity. The worker
signals reports to the workflow, and the daemon reads them from the workflow's history. So a report
is durable once it is sent, and either side can be offline for a while.
"""

from importlib.util import find_spec

from reactor_core.errors import InvalidInput

if find_spec("temporalio") is None:
    raise InvalidInput(
        "remote workers need Temporal's library; in Reactor's clone, run `uv tool install '.[temporal]'`"
    )
