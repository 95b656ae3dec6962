name: r134
source: {kind: file-watch, path: x, existing: true, changes: deleted}
actions: [{kind: log, text: hi}]

