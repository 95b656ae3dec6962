name: r73
source: {kind: webhook}
actions: [{kind: log, text: hi}]
retry: 2
