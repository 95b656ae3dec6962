name: r21
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {active: {hours: 9-17, days: mon-fri}}
