# The smallest rule: a source and an action. A poll starts at once, so it fires as the daemon starts.
# Edit the text and save: the daemon reloads the file.
name: first-rule
source: {kind: command, run: date, every: 5m}
actions:
  - {kind: log, text: "Reactor is running; the time is {{ payload }}"}
