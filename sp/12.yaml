name: r12
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: {wait: 2s, max_wait: 10s}}
