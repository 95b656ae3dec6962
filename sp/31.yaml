name: r31
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {budget: {tokens_per_day: 1M}}
