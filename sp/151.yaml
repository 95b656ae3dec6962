name: r151
source: {kind: webhook}
actions: [{kind: shell, command: x}]
