"""Decides from an event and a rule's memory whether the rule fires. It does no I/O and reads no clock."""
