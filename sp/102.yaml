name: r102
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: startswith, value: x}]
