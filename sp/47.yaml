name: r47
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {retries: 2}
