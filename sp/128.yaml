name: r128
source: {kind: http-poll, url: "http://a/", selector: p}
actions: [{kind: log, text: hi}]

