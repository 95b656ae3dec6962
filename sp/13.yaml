name: r13
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: {wait: 2s, max: 10s}}
