name: r152
source: {kind: webhook}
actions: [{kind: command, run: x}]
