"""The MCP servers of a rule: their keys, and how each is started. The built-in agent connects to them."""
