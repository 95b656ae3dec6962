name: r136
source: {kind: file-watch, path: x, changes: [added]}
actions: [{kind: log, text: hi}]

