name: r52
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: file-contains, path: a, value: x}]
