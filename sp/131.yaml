name: r131
source: {kind: command, command: x}
actions: [{kind: log, text: hi}]

