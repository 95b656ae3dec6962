name: r138
source: {kind: file-watch, path: x, recursive: true}
actions: [{kind: log, text: hi}]

