name: r56
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: file_exists, path: a}]
