name: r100
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: regex, value: x}]
