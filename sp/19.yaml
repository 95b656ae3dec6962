name: r19
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: 2s, debounce_max: 10s}
