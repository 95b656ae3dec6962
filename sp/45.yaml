name: r45
source: {kind: webhook}
actions: [{kind: log, text: hi}]
guards: {on_cooldown: defer}
