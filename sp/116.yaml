name: r116
source: {kind: cron, schedule: "* * * * *"}
actions: [{kind: log, text: hi}]

