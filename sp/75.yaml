name: r75
source: {kind: webhook}
actions: [{kind: log, text: hi}]
when: [{field: a, op: exists}]
