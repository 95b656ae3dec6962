"""What the back ends share whose agent is another program."""
