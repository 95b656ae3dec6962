name: r66
source: {kind: webhook}
actions: [{kind: log, text: hi}]
requires: {programs: git, files: a, network: true}
