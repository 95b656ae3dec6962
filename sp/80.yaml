name: r80
source: {kind: webhook}
actions: [{kind: log, text: hi}]
disabled: true
