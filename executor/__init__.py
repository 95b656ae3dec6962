"""Guards, actions, agents, checks and retry. Nothing here touches the store."""
