name: r71
source: {kind: webhook}
actions: [{kind: log, text: hi}]
risk: medium
