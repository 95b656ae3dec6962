name: r78
source: {kind: webhook}
actions: [{kind: log, text: hi}]
env: {A: b}
