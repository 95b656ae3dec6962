name: r109
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: exists, value: true}]
