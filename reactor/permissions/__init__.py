"""What an agent may define, see and change."""
