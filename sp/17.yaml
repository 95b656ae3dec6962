name: r17
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: {window: 2s}}
