name: r81
source: {kind: webhook}
actions: [{kind: log, text: hi}]
trigger: level
