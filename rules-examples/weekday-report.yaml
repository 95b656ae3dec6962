# At nine on weekdays an agent sums up a project, and its answer is sent to you.
# To use it: set REACTOR_MODEL, its key and NOTIFY_URL, point workspace at a repository, and enable the rule.
name: weekday-report
enabled: false
source: {kind: cron, cron: "0 9 * * 1-5", timezone: Europe/Berlin}
workspace: ~/projects/widget
goal: Sum up the commits since the last report in five lines at most, and name anything that looks stuck.
on_success:
  - {kind: notify, to: "{{ env.NOTIFY_URL }}", text: "{{ run.summary }}"}
