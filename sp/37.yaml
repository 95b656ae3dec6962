name: r37
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {cooldown: 10 minutes}
