name: r62
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{type: command, run: x}]
