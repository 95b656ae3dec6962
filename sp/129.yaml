name: r129
source: {kind: rss, url: "http://a/"}
actions: [{kind: log, text: hi}]

