# When a status API turns to error, an agent finds out why. Polls cost no tokens: only a match starts it.
# To use it: set REACTOR_MODEL and its key, put in your URL, and enable the rule.
name: diagnose-outage
enabled: false
source: {kind: http-poll, url: "https://api.example.com/status", every: 1m}
conditions:
  - {field: $.status, op: eq, value: error}
trigger: edge  # once an outage, not once a poll
goal: >-
  The status API at https://api.example.com/status reports an error.
  Find the likely cause, and write it with your evidence to diagnosis.md.
agent: {network: true, max_steps: 20, timeout: 10m}
verify:
  - {kind: file-changed, path: diagnosis.md}  # the agent's own word does not count
guards:
  cooldown: 30m
  budget: {runs_per_day: 5, tokens_per_run: 200000}
