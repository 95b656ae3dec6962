name: r143
source: {kind: webhook, auth: {kind: none}}
actions: [{kind: log, text: hi}]

