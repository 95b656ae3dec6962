name: r132
source: {kind: command, run: x, cwd: /tmp}
actions: [{kind: log, text: hi}]

