name: r106
source: {kind: webhook}
actions: [{kind: log, text: hi}]
conditions: [{op: changed}]
