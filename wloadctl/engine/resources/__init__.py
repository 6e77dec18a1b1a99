"""Slots, locks and agents: what a job needs, and who gets it next."""
