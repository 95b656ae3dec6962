name: r63
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{run: x}]
