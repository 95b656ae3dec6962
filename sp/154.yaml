name: r154
source: {kind: webhook}
actions: [{kind: shell, run: [sleep, 1], env: {A: 1}}]
