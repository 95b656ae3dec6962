# When a repository gets a new commit, an agent reviews it. The review is the run's summary.
# To use it: set REACTOR_MODEL and its key, point workspace at a repository, and enable the rule.
name: review-commit
enabled: false
workspace: ~/projects/widget
source: {kind: command, run: git rev-parse HEAD, every: 1m}
conditions:
  - {field: $, op: changed}  # $ is the whole output
goal: Review the commits from {{ previous }} to {{ payload }}. Report bugs and missing tests. Change nothing.
agent:
  tools: [read_file, search, run_command]
requires: {programs: [git]}
guards:
  budget: {tokens_per_day: 500000}
