name: r88
source: {kind: webhook}
actions: [{kind: log, text: hi}]
tags: [a]
