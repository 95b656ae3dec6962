name: r82
source: {kind: webhook}
actions: [{kind: log, text: hi}]
count: 3
