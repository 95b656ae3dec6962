name: r139
source: {kind: file-watch, path: [x, y]}
actions: [{kind: log, text: hi}]

