name: r157
source: {kind: webhook}
actions: [{kind: log, message: x}]
