name: releases
source: {kind: inbox, database: releases.db, seconds: 0.2}
conditions: [{field: $.version, op: newer-than, value: "1.9"}]
actions: [{kind: append, path: releases.txt, line: "{{ payload.name }} {{ payload.version }}"}]
verify: [{kind: grew, path: releases.txt}]
