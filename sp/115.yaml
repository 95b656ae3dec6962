name: r115
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: increased, by: 5}]
