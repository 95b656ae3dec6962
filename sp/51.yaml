name: r51
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: file-contains, path: a, pattern: x}]
