name: r35
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {runs_per_day: 3}
