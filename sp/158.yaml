name: r158
source: {kind: webhook}
actions: [{kind: log}]
