name: r2
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {size: 3, window: 5s}}
