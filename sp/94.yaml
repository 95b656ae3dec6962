name: r94
source: {kind: webhook}
actions: [{kind: log, text: hi}]
tests: [{events: [{a: 1}], expect: {runs: 1}}]
