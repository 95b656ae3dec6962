# Keeps DSH from attaching its session log and its list of plugins to model requests.
- {id: session-log-deepseek, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}
