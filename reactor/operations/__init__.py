"""What can be asked of the daemon, each written once for the CLI, HTTP, MCP and the web page."""
