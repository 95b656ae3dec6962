name: r125
source: {kind: http-poll, url: "http://a/", interval: 5s}
actions: [{kind: log, text: hi}]

