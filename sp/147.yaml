name: r147
source: {kind: webhook, auth: {kind: bearer, secret: x}}
actions: [{kind: log, text: hi}]

