name: r77
source: {kind: webhook}
actions: [{kind: log, text: hi}]
timeout: 5m
