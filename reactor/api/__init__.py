"""The HTTP interface: webhooks, the API and its event stream."""
