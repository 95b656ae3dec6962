name: r142
source: {kind: webhook, path: /hooks/a}
actions: [{kind: log, text: hi}]

