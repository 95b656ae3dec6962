name: r70
source: {kind: webhook}
actions: [{kind: log, text: hi}]
requires: {bins: [git]}
