name: r33
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {budget: {runs_per_day: 0}}
