"""`output`: the shape of the result that an agent must give with its answer."""
