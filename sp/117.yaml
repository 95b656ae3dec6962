name: r117
source: {kind: cron, expression: "* * * * *"}
actions: [{kind: log, text: hi}]

