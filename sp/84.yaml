name: r84
source: {kind: webhook}
actions: [{kind: log, text: hi}]
key: host
