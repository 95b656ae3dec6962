name: r97
source: {kind: webhook}
actions: [{kind: log, text: hi}]
tests: [{payload: {a: 1}, expect: {fires: true}}]
