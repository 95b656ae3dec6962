name: r61
source: {kind: webhook}
actions: [{kind: log, text: hi}]
verify: [{kind: http, url: "http://127.0.0.1/", status: 200}]
