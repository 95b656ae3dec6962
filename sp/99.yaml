name: r99
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: "==", value: 1}]
