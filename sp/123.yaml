name: r123
source: {kind: schedule, every: 1h}
actions: [{kind: log, text: hi}]

