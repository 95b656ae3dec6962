name: r121
source: {kind: cron, at: 2030-01-01T09:00:00Z}
actions: [{kind: log, text: hi}]

