name: r39
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {cooldown: 0}
