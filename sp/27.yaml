name: r27
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: "Mon-Fri 09:00-17:00"}
