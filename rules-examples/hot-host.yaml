# Hosts post their load to /hooks/load. `key` keeps each host apart, and `for` ignores short spikes.
name: hot-host
source: {kind: webhook, path: load}
key: $.host
conditions:
  - {field: $.cpu, op: gt, value: 90}
for: 5m
actions:
  - {kind: log, text: "{{ payload.host }} has been above 90% for five minutes"}

# `reactor check` runs these on a virtual clock.
tests:
  - name: a spike passes
    events:
      - {payload: {host: web-1, cpu: 97}}
      - {payload: {host: web-1, cpu: 40}, after: 2m}
    wait: 10m
    expect: skips
  - name: a calm host does not hide a hot one
    events:
      - {payload: {host: web-1, cpu: 97}}
      - {payload: {host: web-2, cpu: 10}, after: 2m}
    wait: 10m
    expect: fires
