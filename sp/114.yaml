name: r114
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: changed, for: 5m}]
