name: r105
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, operator: eq, value: 1}]
