name: r46
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {risk: high}
