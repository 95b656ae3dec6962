"""The requests that the daemon answers. Each is written once, for the CLI, HTTP, MCP and the web page."""
