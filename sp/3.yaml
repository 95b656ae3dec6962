name: r3
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {size: 3, wait: 5s}}
