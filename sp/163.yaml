name: r163
source: {kind: webhook}
actions: [{kind: log, text: "{{ version }}"}]
