name: r91
source: {kind: webhook}
actions: [{kind: log, text: hi}]
tests: [{event: {a: 1}, expect: fires}]
