name: r112
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{field: $.payload.a, op: exists}]
