name: r148
source: {kind: run, rule: r0, status: [failed]}
actions: [{kind: log, text: hi}]

