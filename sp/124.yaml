name: r124
source: {kind: http, url: "http://a/"}
actions: [{kind: log, text: hi}]

