name: r43
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {approval_timeout: 1h}
