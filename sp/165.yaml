name: r165
source: {kind: webhook}
actions: [{kind: shell, run: x, name: build}]
