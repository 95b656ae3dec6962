name: r111
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: a, op: eq, value: null}]
