name: r98
source: {kind: webhook}
actions: [{kind: log, text: hi}]
tests: [{events: [{payload: 1, at: 5m}], expect: 1}]
