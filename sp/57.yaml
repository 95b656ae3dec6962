name: r57
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: file-exists, file: a}]
