name: r110
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: in, value: x}]
