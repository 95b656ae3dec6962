name: r120
source: {kind: cron, every: 1h, catch_up: false}
actions: [{kind: log, text: hi}]

