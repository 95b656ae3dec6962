name: r34
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {budget: {max_runs_per_day: 3}}
