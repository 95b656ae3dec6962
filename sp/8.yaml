name: r8
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {max_size: 3, max_wait: 1m}}
