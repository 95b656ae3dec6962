name: r160
source: {kind: webhook}
actions: [{kind: notify, url: "ntfy://a", text: x}]
