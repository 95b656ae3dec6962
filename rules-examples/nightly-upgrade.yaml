# Each night an agent upgrades a project's dependencies in a private copy. If the tests pass, its diff and its
# report wait for you: see them with `reactor approve RUN`, or on your phone (docs/phone.md).
# To use it: set REACTOR_MODEL and its key, put in your project and its commands, and enable the rule.
name: nightly-upgrade
enabled: false
source: {kind: cron, cron: "0 3 * * *"}
workspace: ~/projects/widget
goal: >-
  Upgrade the dependencies with `uv lock --upgrade`, and mend what breaks.
  Report each new version, and what you changed for it. If all is up to date, report nothing.
agent: {network: [pypi.org, files.pythonhosted.org], repair: 1}
verify: [{kind: command, run: uv run pytest -q}]
review: true
