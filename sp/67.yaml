name: r67
source: {kind: webhook}
actions: [{kind: log, text: hi}]
requires: {commands: [git]}
