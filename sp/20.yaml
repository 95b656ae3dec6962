name: r20
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {hours: "09:00-17:00", days: [mon, tue]}}
