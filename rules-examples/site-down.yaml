# One message when a site goes down and one when it recovers, through a workflow that any rule can call.
# To use it: set NOTIFY_URL to an Apprise URL, put in your site, and enable the rule.
rules:
  - name: site-down
    enabled: false
    source: {kind: http-poll, url: "https://example.com/", every: 30s, timeout: 10s}
    conditions:
      - {meta: $.ok, op: eq, value: false}  # meta sees failed reads too
    trigger: edge
    actions:
      - {kind: workflow, name: tell-me, args: {news: example.com is down}}
    on_clear:
      - {kind: workflow, name: tell-me, args: {news: example.com is back}}

workflows:
  tell-me:
    - {kind: log, text: "{{ args.news }}"}
    - {kind: notify, to: "{{ env.NOTIFY_URL }}", text: "{{ args.news }}"}
