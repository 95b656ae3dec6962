name: r29
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {hours: ["09:00-12:00","13:00-17:00"], timezone: UTC, days: [Monday]}}
