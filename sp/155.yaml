name: r155
source: {kind: webhook}
actions: [{kind: webhook, url: "http://a/", body: x}]
