name: r4
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {batch: {size: 3}}
