name: r140
source: {kind: file-watch, path: x, every: 5s}
actions: [{kind: log, text: hi}]

