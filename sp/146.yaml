name: r146
source: {kind: webhook, auth: github}
actions: [{kind: log, text: hi}]

