name: r149
source: {kind: manual}
actions: [{kind: log, text: hi}]

