# The nightly backup posts to /hooks/backup-done. This fires when that does not happen.
name: missed-backup
source: {kind: webhook, path: backup-done}
silence: 26h
actions:
  - {kind: log, text: No backup has reported for 26 hours}

tests:
  - name: a backup each day is fine
    events:
      - {payload: {}}
      - {payload: {}, after: 24h}
    wait: 24h
    expect: skips
  - name: a long silence is reported once
    events:
      - {payload: {}}
    wait: 7d
    expect: {runs: 1}
