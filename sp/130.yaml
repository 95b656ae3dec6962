name: r130
source: {kind: shell, run: x}
actions: [{kind: log, text: hi}]

