name: r0
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {size: 3, time: 5s}}
