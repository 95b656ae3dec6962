name: r5
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: 5s}
