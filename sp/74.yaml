name: r74
source: {kind: webhook}
actions: [{kind: log, text: hi}]
retries: 0
retry_delay: 1
