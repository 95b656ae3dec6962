name: r16
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: {delay: 2s}}
