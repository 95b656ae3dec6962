name: r14
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: {quiet: 2s, max_wait: 10s}}
