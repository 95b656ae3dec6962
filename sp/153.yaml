name: r153
source: {kind: webhook}
actions: [{kind: shell, run: x, cwd: a}]
