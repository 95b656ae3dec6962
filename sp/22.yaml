name: r22
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {hours: [9, 17]}}
