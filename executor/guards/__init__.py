"""Pure decisions on whether, and when, a match may run."""
