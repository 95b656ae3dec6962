name: r118
source: {kind: cron, cron: "@daily", tz: UTC}
actions: [{kind: log, text: hi}]

