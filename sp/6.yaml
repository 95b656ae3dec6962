name: r6
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: 10}
