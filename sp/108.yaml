name: r108
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: exists, value: false}]
