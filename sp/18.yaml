name: r18
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: 2s, max_wait: 10s}
