name: r58
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: command, command: x}]
