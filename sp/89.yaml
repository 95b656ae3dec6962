name: r89
source: {kind: webhook}
actions: [{kind: log, text: hi}]
on_error: []
