name: r156
source: {kind: webhook}
actions: [{kind: http, url: "http://a/"}]
