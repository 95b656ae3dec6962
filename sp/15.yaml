name: r15
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: {for: 2s, max: 10s}}
