name: r1
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {max: 3, window: 5s}}
