name: r167
source: {kind: webhook}
actions: [echo hi]
