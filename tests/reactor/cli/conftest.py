import json

import pytest

from tests.support.daemon import Daemon

RULES = """
- name: echo
  source: {kind: webhook}
  actions: [{kind: log, text: "got {{ payload }}"}]
- name: quiet
  description: 每天早上检查一次，然后把结果发给团队 and a good deal more than any narrow terminal could hold
  source: {kind: cron, cron: "0 9 29 2 *"}
  actions: [{kind: log, text: tick}]
- name: fails
  source: {kind: webhook}
  actions:
    - {kind: shell, run: "seq 100 140"}
    - {kind: shell, run: "echo out of cheese >&2; exit 3"}
- name: gated
  source: {kind: webhook}
  guards: {overlap: parallel}
  actions:
    - {kind: log, text: before the gate}
    - {kind: shell, run: "until [ -e {{ payload.gate }} ]; do sleep 0.05; done; echo through"}
- name: risky
  source: {kind: webhook}
  risk: high
  actions: [{kind: shell, run: "printf %s {{ payload.text }} > {{ payload.file }}"}]
- name: never
  source: {kind: webhook}
  guards: {budget: {runs_per_day: 0}}
  actions: [{kind: log, text: no}]
- name: down
  source: {kind: command, run: exit 7, every: 1h}
  actions: [{kind: log, text: no}]
- name: typo
  source: {kind: webhook}
  conditions: [{field: $.a, op: equals, value: 1}]
  actions: [{kind: log, text: no}]
"""


class SharedDaemon(Daemon):
    def ok(self, *arguments, **options):
        done = self.cli(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options))


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """One daemon for all tests of commands; each test makes its own runs."""
    running = SharedDaemon(tmp_path_factory.mktemp("served")).start(RULES)
    yield running
    running.stop()
    assert "Traceback" not in running.log
