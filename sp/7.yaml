name: r7
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {count: 3, within: 1m}}
