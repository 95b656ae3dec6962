name: r122
source: {kind: cron, at: "09:00"}
actions: [{kind: log, text: hi}]

