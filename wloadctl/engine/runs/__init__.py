"""A run from its creation, through the queue, to its end."""
