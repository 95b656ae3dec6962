"""Code shared by the back ends whose agent is another program."""
