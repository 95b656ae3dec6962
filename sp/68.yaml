name: r68
source: {kind: webhook}
actions: [{kind: log, text: hi}]
requires: {env: [A]}
