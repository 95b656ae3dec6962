name: r23
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {days: weekdays}}
