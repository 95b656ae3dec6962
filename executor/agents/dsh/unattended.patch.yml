# Reactor retries the whole run, so DSH gets two quick retries in place of five slow ones.
- id: llm-deepseek
  config:
    retryPolicy: {mode: normal, maxRetries: 2}

# Web search is billed at an address of its own, which the gateway does not meter.
- {id: web-search-deepseek, disabled: true}
- {id: web-deepseek-api, disabled: true}
- id: tool-web
  config: {search: false, fetch: true}

# Nobody is there to approve a plan.
- {id: plan-mode, disabled: true}
