name: r87
source: {kind: webhook}
actions: [{kind: log, text: hi}]
cwd: .
