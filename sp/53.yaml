name: r53
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: file-contains, path: a, regex: x}]
