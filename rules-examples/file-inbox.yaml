# An agent looks at each PDF and image in an inbox, and chooses its folder. It can only read: the command moves the file.
# To use it: set REACTOR_MODEL and its key, put in your folders, and enable the rule.
name: file-inbox
enabled: false
source: {kind: file-watch, path: "~/papers/inbox/*.{pdf,png,jpg,jpeg}", existing: true, settle: 2s}
workspace: ~/papers
goal: Look at {{ meta.path }}, and choose its folder. If you are not sure, choose "other".
agent: {tools: [read_file]}
output: {folder: [invoices, contracts, photos, other]}
on_success:
  - kind: shell  # with the run's id in front, no file takes the place of another
    run: |
      folder={{ run.output.folder | default("other") }}
      mkdir -p "$folder" && mv {{ meta.path }} "$folder"/{{ run.id }}-{{ meta.name }}
guards:
  budget: {runs_per_day: 500}  # the default is 50
  on_budget: defer  # any more wait for tomorrow
