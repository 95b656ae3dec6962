name: r137
source: {kind: file-watch, path: x, glob: "*.a"}
actions: [{kind: log, text: hi}]

