name: r145
source: {kind: webhook, auth: {kind: token, token: x}}
actions: [{kind: log, text: hi}]

