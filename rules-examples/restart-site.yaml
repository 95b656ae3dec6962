# When a site has been down for two minutes, an agent finds out why. You approve the restart, and hear when it is back.
# To use it: set REACTOR_MODEL, its key and NOTIFY_URL, put in your site, logs and command, and enable the rule.
# With the `chat` setting (docs/phone.md), the diagnosis and the command come to your phone.
name: restart-site
enabled: false
source: {kind: http-poll, url: "https://shop.example.com/", every: 30s, timeout: 10s}
conditions:
  - {meta: $.ok, op: eq, value: false}
for: 2m
trigger: edge
goal: The shop is down. Find the cause in the logs in /var/log/shop, and say whether a restart will help.
agent: {read: [/var/log/shop]}
on_success:
  - {kind: shell, run: systemctl --user restart shop, risk: high, sandbox: off}  # only this waits for you
on_failure:
  - {kind: notify, to: "{{ env.NOTIFY_URL }}", text: "The shop is down, and was not restarted: {{ run.error }}"}
on_clear:
  - {kind: notify, to: "{{ env.NOTIFY_URL }}", text: The shop is back}
