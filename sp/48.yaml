name: r48
source: {kind: webhook}
goal: do it
guards: {budget: {cost_per_day: $5}}
