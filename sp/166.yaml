name: r166
source: {kind: webhook}
actions: [{kind: webhook, url: "http://a/", method: put, headers: {X: 1}}]
