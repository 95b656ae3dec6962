name: r44
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {approval: true}
