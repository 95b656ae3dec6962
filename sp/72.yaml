name: r72
source: {kind: webhook}
actions: [{kind: log, text: hi}]
risk: low
