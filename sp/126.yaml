name: r126
source: {kind: http-poll, url: "http://a/", body: x}
actions: [{kind: log, text: hi}]

