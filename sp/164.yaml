name: r164
source: {kind: webhook}
actions: [{kind: log, text: "{{ now() }}"}]
