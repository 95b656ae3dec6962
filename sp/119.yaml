name: r119
source: {kind: cron, cron: "@every 5m"}
actions: [{kind: log, text: hi}]

