name: r64
source: {kind: webhook}
actions: [{kind: log, text: hi}]
requires: [git]
