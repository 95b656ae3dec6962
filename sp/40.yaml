name: r40
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {cooldown: 1.5}
