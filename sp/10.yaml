name: r10
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {size: 3, every: 1m}}
