name: r161
source: {kind: webhook}
actions: [{kind: notify, text: x}]
