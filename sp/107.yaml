name: r107
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, value: 1}]
