"""The agent back ends: the built-in agent, DeepSeek Harness, and any agent that speaks ACP."""
