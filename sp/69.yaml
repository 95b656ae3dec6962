name: r69
source: {kind: webhook}
actions: [{kind: log, text: hi}]
requires: [{program: git}]
