name: r144
source: {kind: webhook, secret: x}
actions: [{kind: log, text: hi}]

