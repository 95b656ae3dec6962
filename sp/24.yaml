name: r24
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {days: [1,2,3]}}
