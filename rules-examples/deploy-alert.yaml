# When the version in deploy.json changes, tell a chat channel.
# To use it: set CHAT_URL in the daemon's environment, enable the rule, and edit deploy.json.
name: deploy-alert
enabled: false
source: {kind: file-watch, path: deploy.json}
conditions:
  - {field: $.version, op: changed}
actions:
  - kind: webhook
    url: "{{ env.CHAT_URL }}"
    json: {text: "{{ payload.service }} went from {{ previous.version }} to {{ payload.version }}"}

# `reactor check` runs these, and sends nothing.
tests:
  - name: a new version is announced
    previous: {service: widget, version: "1.9"}
    payload: {service: widget, version: "1.10"}
    expect: fires
  - name: other edits are not
    previous: {service: widget, version: "1.9"}
    payload: {service: widget, version: "1.9", replicas: 3}
    expect: skips
