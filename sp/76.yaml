name: r76
source: {kind: webhook}
actions: [{kind: log, text: hi}]
if: x
