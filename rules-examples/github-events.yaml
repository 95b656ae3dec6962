# A repository's events reach a machine that has no open port, also those that came while it slept.
# Reactor sends GitHub's ETag back, and keeps to its X-Poll-Interval. GitHub lists the last 300 events,
# and says that one may take from 30 seconds to 6 hours to appear.
# To use it: set GITHUB_TOKEN, put in your repository and your action, and enable the rule.
name: github-events
enabled: false
source:
  kind: http-poll
  url: https://api.github.com/repos/acme/widget/events?per_page=100
  headers: {Authorization: "Bearer {{ env.GITHUB_TOKEN }}"}
  every: 1m
  pages: 3
conditions:
  - {field: "$[::-1]", op: added, by: $.id}  # GitHub lists the newest first, so read from the end
for_each: added
actions:
  - {kind: log, text: "{{ item.type }} by {{ item.actor.login }}"}

tests:
  - name: each new event gets a run
    previous: [{id: "1", type: PushEvent, actor: {login: a}}]
    payload:
      - {id: "3", type: IssuesEvent, actor: {login: c}}
      - {id: "2", type: ForkEvent, actor: {login: b}}
      - {id: "1", type: PushEvent, actor: {login: a}}
    expect: {runs: 2}
