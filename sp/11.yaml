name: r11
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {debounce: 2s}
