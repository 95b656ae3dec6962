name: r9
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {size: 3, timeout: 1m}}
