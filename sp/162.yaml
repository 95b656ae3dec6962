name: r162
source: {kind: webhook}
actions: [{shell: echo}]
