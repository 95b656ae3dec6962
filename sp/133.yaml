name: r133
source: {kind: file, path: x}
actions: [{kind: log, text: hi}]

