name: r41
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {throttle: 1m}
