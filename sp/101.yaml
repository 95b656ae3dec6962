name: r101
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: not_in, value: [1]}]
