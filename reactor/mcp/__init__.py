"""The tools that a conversation uses, and the MCP server that offers them."""
