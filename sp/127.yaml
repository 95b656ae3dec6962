name: r127
source: {kind: http-poll, url: a.com/x}
actions: [{kind: log, text: hi}]

