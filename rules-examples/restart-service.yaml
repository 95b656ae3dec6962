# With `risk: high` nothing runs until a person has seen the exact command and approved it:
#   reactor run restart-service
#   reactor approve RUN
name: restart-service
source: {kind: webhook}
actions:
  - {kind: shell, run: 'echo "this is where the service would restart"'}
risk: high
guards:
  approval_timeout: 1h  # unanswered, the run is then blocked as expired
