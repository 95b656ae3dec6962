name: r141
source: {kind: webhook, path: /a/b}
actions: [{kind: log, text: hi}]

