name: r150
source: webhook
actions: [{kind: log, text: hi}]

