"""How runs come about: by schedules, by files that arrive, and at a person's request."""
