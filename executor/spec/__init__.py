"""What an attempt is asked to do: the keys of a rule that describe work, and the request."""
