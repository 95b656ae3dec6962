"""The parts of `reactor_core.processes`: a child's environment, its pipes, and its end."""
