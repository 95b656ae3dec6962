name: r36
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {overlap: Skip}
