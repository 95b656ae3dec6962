name: r25
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {from: "09:00", to: "17:00"}}
