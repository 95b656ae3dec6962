# At seven, and when the daemon starts, an agent sums up what is new in three feeds. Only a severe item pages you.
# To use it: set REACTOR_MODEL, its key, NOTIFY_URL and PAGER_URL, put in your feeds, and enable the rule.
name: morning-digest
enabled: false
source:
  kind: http-poll
  cron: "0 7 * * *"
  url:
    - https://api.github.com/repos/acme/widget/issues
    - https://api.github.com/repos/acme/gadget/issues
    - https://api.github.com/repos/acme/website/issues
  pages: 5  # of each URL
conditions:
  - {field: "$[*]", op: added, by: $.id}  # the first reading is only remembered
goal: Sum up the new issues in ten lines at most. The severity is high only if users lose data or cannot work.
output: {severity: [low, high]}
on_success:
  - {kind: notify, to: "{{ env.NOTIFY_URL }}", text: "{{ run.summary }}"}
  - kind: notify
    to: "{{ env.PAGER_URL }}"
    text: "{{ run.summary }}"
    when: [{field: $.run.output.severity, op: eq, value: high}]
