# When CI fails on a branch, an agent repairs it in a fresh clone. After your review it opens a pull request.
# To use it: set REACTOR_MODEL, its key, HOOK_SECRET and GITHUB_TOKEN, put in your repository and its
# commands, send GitHub's "Workflow runs" events to /hooks/fix-ci, and enable the rule.
name: fix-ci
enabled: false
source: {kind: webhook, auth: {kind: github, secret: "{{ env.HOOK_SECRET }}"}}
conditions:
  - {field: $.workflow_run.conclusion, op: eq, value: failure}
  - {field: $.workflow_run.head_repository.full_name, op: eq, value: acme/widget}  # not a fork
  - not: {field: $.workflow_run.head_branch, op: matches, value: ^reactor/}  # not its own fixes
key: $.workflow_run.head_branch
workspace: {repo: "git@github.com:acme/widget.git", ref: "{{ payload.workflow_run.head_branch }}"}
setup: [{kind: shell, run: uv sync, network: true}]
goal: Find out why the tests fail, and repair the code. Begin your answer with a title for the fix.
verify: [{kind: command, run: uv run pytest -q}]
review: true
publish:
  branch: "reactor/{{ run.id }}"
  pull_request: {token: "{{ env.GITHUB_TOKEN }}"}
guards:
  overlap: latest
  budget: {runs_per_day: 10, tokens_per_run: 500000}

tests:
  - name: a failure on a branch is repaired
    payload:
      workflow_run: {conclusion: failure, head_branch: main, head_repository: {full_name: acme/widget}}
    expect: fires
  - name: one in a fork is not
    payload:
      workflow_run: {conclusion: failure, head_branch: main, head_repository: {full_name: other/widget}}
    expect: skips
  - name: nor one on the branch of an earlier fix
    payload:
      workflow_run: {conclusion: failure, head_branch: reactor/r1, head_repository: {full_name: acme/widget}}
    expect: skips
