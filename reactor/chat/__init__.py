"""Approvals and replies from the owner's chat. It is imported only with the `chat` setting."""
