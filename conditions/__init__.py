"""Pure decisions: an event and what a rule remembers give a verdict with reasons. No I/O, no clock."""
