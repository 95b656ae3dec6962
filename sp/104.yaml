name: r104
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{path: a, op: eq, value: 1}]
