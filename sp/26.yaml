name: r26
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {start: "09:00", end: "17:00"}}
