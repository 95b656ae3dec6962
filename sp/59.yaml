name: r59
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: shell, run: x}]
