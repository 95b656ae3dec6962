name: r79
source: {kind: webhook}
actions: [{kind: log, text: hi}]
enabled: no
