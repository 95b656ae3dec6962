name: r83
source: {kind: webhook}
actions: [{kind: log, text: hi}]
for: 5m
trigger: edge
