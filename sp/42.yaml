name: r42
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {rate_limit: 1m}
