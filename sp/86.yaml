name: r86
source: {kind: webhook}
actions: [{kind: log, text: hi}]
debounce: 1s
