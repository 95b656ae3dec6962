name: r38
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {cooldown: 1w}
