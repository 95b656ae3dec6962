name: r95
source: {kind: webhook}
actions: [{kind: log, text: hi}]
tests: [{payload: {a: 1}, fires: true}]
