name: r135
source: {kind: file-watch, path: x, events: [created]}
actions: [{kind: log, text: hi}]

