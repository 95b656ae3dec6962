name: r113
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{or: [{field: a, op: exists}]}]
