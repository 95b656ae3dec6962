# The rules that write_home.py has a release serve. Each stored home has its own copy.
x-hook: &hook
  source: {kind: webhook}
x-first: &first
  kind: shell
  run: 'echo "$REACTOR_IDEMPOTENCY_KEY" >> {{ payload.log }}; echo built'
x-log: &log
  kind: log
  text: "got {{ payload.n }}"

rules:
  - name: finished
    <<: *hook
    actions: [{kind: shell, run: echo built}, *log]
    verify: {kind: file-exists, path: rules.yaml}

  - name: failed
    <<: *hook
    workspace: ../work
    actions: [*first, {kind: shell, run: test -e repaired}, {kind: log, text: "{{ steps[0].output }}"}]

  - name: killed
    <<: *hook
    workspace: ../work
    actions: [*first, {kind: webhook, url: "{{ env.RECEIVER_URL }}/killed"}, *log]

  - name: retrying
    <<: *hook
    workspace: ../work
    retry_delay: 1h
    actions:
      - *first
      - {kind: webhook, url: "{{ env.RECEIVER_URL }}/retrying"}
      - {kind: log, text: "{{ steps[0].output }}"}

  - name: debounced
    <<: *hook
    guards: {debounce: 1h}
    actions: *log

  - name: batched
    <<: *hook
    guards: {batch: {size: 3, wait: 1h}}
    actions: {kind: log, text: "got {{ events | map(attribute='payload.n') | join(' ') }}"}

  - name: cooling
    <<: *hook
    guards: {cooldown: 1h}
    actions: *log

  - name: risky
    <<: *hook
    risk: high
    actions: {kind: log, text: "as edited, {{ payload.n }}"}

  - name: tool-approval
    <<: *hook
    goal: Append a line.
    workspace: ../work
    agent: {approve: [run_command]}

  - name: handed-over
    <<: *hook
    workspace: ../work
    actions: [*first, {kind: prompt, text: "Look at {{ payload.n }}.", session: "dsh:chat"}, *log]

  - name: goal-killed
    <<: *hook
    goal: Think it over.

  - name: goal-in-workspace
    <<: *hook
    goal: Do with the note what the event says.
    workspace: ../notes
    verify: {kind: file-exists, path: note.txt}

  - name: goal-in-private-folder
    <<: *hook
    goal: Do with the note what the event says.
    verify: {kind: file-exists, path: note.txt}

  - name: chat
    <<: *hook
    workspace: ../work
    actions: {kind: prompt, text: "{{ payload.text }}", session: diary}

  - name: changed
    <<: *hook
    key: $.host
    conditions: [{field: $.n, op: changed}]
    actions: {kind: log, text: "{{ key }} from {{ previous.n }} to {{ payload.n }}"}

  - name: added
    <<: *hook
    conditions: [{field: "$.items[*]", op: added, by: $.id}]
    actions: {kind: log, text: "new {{ added | map(attribute='id') | join(' ') }}"}

  - name: watched
    source: {kind: file-watch, path: ../work/watched}
    conditions: [{field: $.n, op: changed}]
    actions: {kind: log, text: "{{ meta.name }} {{ meta.change }} to {{ payload.n }}"}

  - name: counted
    <<: *hook
    count: 3
    within: 1d
    actions: *log

  - name: held
    <<: *hook
    conditions: [{field: $.n, op: gt, value: 0}]
    for: 1h
    actions: *log

  - name: edge
    <<: *hook
    conditions: [{field: $.n, op: gt, value: 0}]
    trigger: edge
    actions: *log
    on_clear: {kind: log, text: cleared}

  - name: budgeted
    <<: *hook
    guards: {budget: {runs_per_day: 3}}
    actions: *log

  - name: paused
    <<: *hook
    actions: *log

  - name: delivered
    <<: *hook
    actions: *log
