name: r103
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, eq: 1}]
