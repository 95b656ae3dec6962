name: r90
source: {kind: webhook}
actions: [{kind: log, text: hi}]
require_approval: true
