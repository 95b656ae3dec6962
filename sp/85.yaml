name: r85
source: {kind: webhook}
actions: [{kind: log, text: hi}]
key: "{{ payload.host }}"
