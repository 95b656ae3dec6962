name: r28
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {hours: 9am-5pm, tz: UTC}}
