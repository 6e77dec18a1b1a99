"""Whole runs: how they come about, start, are repaired and end."""
