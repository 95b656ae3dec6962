name: r60
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: command, run: [a, b]}]
